//! Builds the browser bundle with a nested cargo and embeds it with the styles and public files, so that plain
//! `cargo build` gives one self-contained binary.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Cargo ignores file times under CARGO_HOME, so another copy of the sources could pass for an old bundle.
    println!("cargo::rerun-if-env-changed=APP_SOURCE_DIR");
    // The nested build has no `ssr`, which is what ends the recursion.
    #[cfg(feature = "ssr")]
    if let Err(error) = bundle::embed() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}

#[cfg(feature = "ssr")]
mod bundle {
    use std::{
        env, fs,
        io::Write,
        path::{Path, PathBuf},
        process::Command,
    };

    type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

    const TARGET: &str = "wasm32-unknown-unknown";

    pub fn embed() -> Result<()> {
        let (root, out) = (PathBuf::from(env::var("CARGO_MANIFEST_DIR")?), PathBuf::from(env::var("OUT_DIR")?));
        let is_release = env::var("PROFILE")? == "release";
        for watched in ["public", "style", "Cargo.toml", "Cargo.lock"] {
            println!("cargo::rerun-if-changed={watched}");
        }
        let mut assets = files(&root.join("public"), "")?;
        assets.push(("app.css".into(), files(&root.join("style"), "")?.into_iter().flat_map(|(_, css)| css).collect()));
        // `cargo leptos` builds the bundle itself.
        println!("cargo::rerun-if-env-changed=LEPTOS_OUTPUT_NAME");
        if (is_release || cfg!(feature = "bundle")) && env::var_os("LEPTOS_OUTPUT_NAME").is_none() {
            let wasm = build_wasm(&root, &out, is_release)?;
            let folder = out.join("pkg");
            fs::remove_dir_all(&folder).ok();
            bind(&split(&wasm, &folder)?, &folder, is_release)?;
            assets.extend(files(&folder, "pkg/")?);
        }

        let (mut version, mut table) = (blake3::Hasher::new(), String::new());
        for (index, (path, bytes)) in assets.iter().enumerate() {
            version.update(bytes);
            let mut gzip =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(if is_release { 9 } else { 1 }));
            gzip.write_all(bytes)?;
            fs::write(out.join(format!("{index}.gz")), gzip.finish()?)?;
            let mut smallest = Vec::new();
            if is_release {
                brotli::CompressorWriter::new(&mut smallest, 1 << 16, 11, 22).write_all(bytes)?;
            }
            fs::write(out.join(format!("{index}.br")), smallest)?;
            table += &format!(
                "Asset {{ path: {path:?}, gzip: include_bytes!(\"{index}.gz\"), brotli: include_bytes!(\"{index}.br\") }},\n"
            );
        }
        println!("cargo::rustc-env=ASSET_ROOT=/assets/{}", &version.finalize().to_hex()[..12]);
        Ok(fs::write(out.join("assets.rs"), format!("&[\n{table}]"))?)
    }

    /// Every file below `folder`, in order of name.
    fn files(folder: &Path, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            match entry.path().is_dir() {
                true => found.extend(files(&entry.path(), &format!("{name}/"))?),
                false => found.push((name, fs::read(entry.path())?)),
            }
        }
        found.sort();
        Ok(found)
    }

    fn build_wasm(root: &Path, out: &Path, is_release: bool) -> Result<PathBuf> {
        let libraries =
            Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
        if !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir() {
            return Err(format!(
                "The web pages need Rust's {TARGET} target. Add it and try again:\n    rustup target add {TARGET}"
            )
            .into());
        }
        let profile = if is_release { "wasm-release" } else { "wasm-dev" };
        // OUT_DIR is <target>/<profile>/build/<package>-<hash>/out, and the hash changes too often to build under.
        let is_usual_layout = out.ancestors().nth(2).is_some_and(|folder| folder.ends_with("build"));
        let target_dir = out.ancestors().nth(3).filter(|_| is_usual_layout).unwrap_or(out).join("front");
        let mut cargo = Command::new(env::var("CARGO")?);
        for (name, _) in env::vars_os() {
            let is_for_server = ["CARGO_FEATURE_", "CARGO_CFG_", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"];
            if is_for_server.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                cargo.env_remove(name);
            }
        }
        cargo
            .current_dir(root)
            .args(["rustc", "--lib", "--locked", "--no-default-features", "--features=csr"])
            .args(["--target", TARGET, "--profile", profile, "--target-dir"])
            .arg(&target_dir)
            // The splitter needs the linker's record of what refers to what.
            .args(["--", "--cfg=split_bundle", "-Clink-arg=--emit-relocs"])
            .env("CARGO_BUILD_BUILD_DIR", &target_dir)
            // In place of the server's flags. Type-erased views build several times faster.
            .env("CARGO_ENCODED_RUSTFLAGS", "--cfg=erase_components")
            .env("APP_SOURCE_DIR", root)
            .stdout(std::io::stderr());
        if !cargo.status()?.success() {
            return Err("The browser bundle did not build; see the output below.".into());
        }

        // Watch only what the bundle was built from, so that a change to the server alone skips all this.
        let wasm = target_dir.join(TARGET).join(profile).join("agent_steps.wasm");
        let dependencies = fs::read_to_string(wasm.with_extension("d"))?.replace("\\ ", "\0");
        let (_, sources) =
            dependencies.lines().next().and_then(|line| line.split_once(": ")).ok_or("cargo listed no sources")?;
        sources.split_whitespace().for_each(|source| println!("cargo::rerun-if-changed={}", source.replace('\0', " ")));
        Ok(wasm)
    }

    /// Writes the parts that are fetched later into `folder`, and returns the part that every page starts with.
    fn split(wasm: &Path, folder: &Path) -> Result<PathBuf> {
        let (bytes, first_part) = (fs::read(wasm)?, folder.with_extension("wasm"));
        let mut options = wasm_split_cli_support::Options::new(&bytes);
        options.output_dir = folder;
        options.main_out_path = &first_part;
        options.main_module = "./app.js";
        wasm_split_cli_support::transform(options).map_err(|error| format!("wasm-split: {error:#}"))?;
        Ok(first_part)
    }

    fn bind(wasm: &Path, folder: &Path, is_release: bool) -> Result<()> {
        let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
        bindgen
            .input_path(wasm)
            .out_name("app")
            // The other parts call what the first may not use.
            .keep_lld_exports(true)
            .remove_name_section(true)
            .remove_producers_section(is_release)
            .demangle(false);
        bindgen
            .web(true)
            .and_then(|bindgen| bindgen.generate(folder))
            .map_err(|error| format!("wasm-bindgen: {error:#}"))?;
        Ok(())
    }
}
