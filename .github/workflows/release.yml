# A tag such as v0.1.0 builds the packages and attaches them to a draft release. Started by hand, it only builds them.
# To publish too, set the repository variable PUBLISH to true, and give the environment `release` a trusted publisher
# on PyPI and the secret NPM_TOKEN.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: windows-x64, runner: windows-2025 }
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      # Git on Windows would change the line ends of the scripts, and of the files that the binary embeds.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./typescript/package.json").version')"
      - run: rustup update stable --no-self-update && rustup default stable
      - run: python scripts/package
      - name: Install each package outside the checkout, and run a program under it
        run: |
          trial="$RUNNER_TEMP/trial"
          mkdir "$trial"
          cp dist/* examples/program/agent.py "$trial"
          cd "$trial"
          python -m pip install --no-index ./*.whl
          npm install --offline --prefix . ./*.tgz
          python -c 'from agent_steps import tool'
          node --input-type=module --eval 'import { tool } from "agent-steps"'
          for command in agent-steps node_modules/.bin/agent-steps; do
            "$command" run --data-dir data -- python agent.py 'Find "Emma"' | grep B1
          done
      # Every job makes the same launcher, and the release needs one.
      - if: matrix.platform != 'linux-x64'
        run: rm dist/agent-steps-[0-9]*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist
          if-no-files-found: error

  draft:
    if: github.event_name == 'push'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum -- *.whl *.tgz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

  publish:
    if: vars.PUBLISH == 'true'
    needs: draft
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          # So that the job can be run again if npm fails.
          skip-existing: true
      - name: Publish the binaries, and then the launcher that depends on them
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in ./agent-steps-[a-z]*.tgz ./agent-steps-[0-9]*.tgz; do
            npm publish "$tarball"
          done
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
