import tseslint from "typescript-eslint";

export default [
  { ignores: ["test-results", "eslint.config.js"] },
  ...tseslint.configs.recommendedTypeChecked,
  { languageOptions: { parserOptions: { projectService: true } } },
];
