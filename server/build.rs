//! Builds the islands to wasm, so that `cargo build` alone makes the whole product.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

const TARGET: &str = "wasm32-unknown-unknown";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// False when the compiler has no standard library for the target.
fn build_wasm(root: &Path, out: &Path) -> Result<bool> {
    // A second toolchain, for machines whose rustup cannot add the target.
    let tool = |name: &str, usual: &str| {
        env::var_os("NIXIE_WASM_RUST").map_or_else(
            || env::var(usual).map(PathBuf::from),
            |dir| Ok(Path::new(&dir).join("bin").join(name)),
        )
    };
    let (cargo, rustc) = (tool("cargo", "CARGO")?, tool("rustc", "RUSTC")?);
    let libraries = Command::new(&rustc)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?
        .stdout;
    let libraries = PathBuf::from(String::from_utf8(libraries)?.trim());
    if !libraries.exists() {
        // So that adding the target makes this run again.
        libraries
            .ancestors()
            .nth(2)
            .inspect(|all| println!("cargo::rerun-if-changed={}", all.display()));
        return Ok(false);
    }
    // A directory of its own, since the outer build holds the lock on the usual one. Debug and release share it.
    let target_dir = out
        .ancestors()
        .nth(4)
        .ok_or("OUT_DIR is not inside a target directory")?
        .join("islands");
    // Hydration fails unless both sides erase their views or neither does, and `cargo install --git` reads no
    // .cargo/config.toml. The outer build's other flags are for another target.
    let flags = if env::var_os("CARGO_CFG_ERASE_COMPONENTS").is_some() {
        "--cfg\x1ferase_components"
    } else {
        ""
    };
    let mut build = Command::new(cargo);
    build
        .current_dir(root)
        .env("RUSTC", rustc)
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    build.args([
        "rustc",
        "--locked",
        "-p",
        "nixie-app",
        "--lib",
        "--crate-type",
        "cdylib",
        "--features",
        "hydrate",
        "--profile",
        "wasm",
        "--target",
        TARGET,
    ]);
    if !build
        .arg("--target-dir")
        .arg(&target_dir)
        .status()?
        .success()
    {
        return Err("the wasm build failed".into());
    }
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen
        .input_path(target_dir.join(TARGET).join("wasm/nixie_app.wasm"))
        .web(true)?
        .out_name("app")
        .remove_name_section(true)
        .generate(out)?;
    Ok(true)
}

fn main() -> Result<()> {
    let (root, out) = (
        Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(".."),
        PathBuf::from(env::var("OUT_DIR")?),
    );
    println!("cargo::rerun-if-env-changed=NIXIE_WASM_RUST");
    for input in [
        "app/src/islands",
        "app/src/lib.rs",
        "app/Cargo.toml",
        "Cargo.lock",
        "style",
        "public",
    ] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    if !build_wasm(&root, &out)? {
        println!(
            "cargo::warning=Pages will work, but without live updates or shortcuts. For those, run `rustup target add {TARGET}` or use scripts/demo."
        );
        ["app.js", "app_bg.wasm"]
            .iter()
            .try_for_each(|name| fs::write(out.join(name), ""))?;
    }
    let sheets = ["base", "layout", "parts", "charts", "logs", "map", "triage"]
        .map(|name| fs::read_to_string(root.join(format!("style/{name}.css"))));
    fs::write(
        out.join("nixie.css"),
        sheets.into_iter().collect::<std::io::Result<String>>()?,
    )?;
    for name in ["icon.svg", "idiomorph.min.js"] {
        fs::copy(root.join("public").join(name), out.join(name))?;
    }
    let mut version = DefaultHasher::new();
    for name in [
        "app.js",
        "app_bg.wasm",
        "nixie.css",
        "icon.svg",
        "idiomorph.min.js",
    ] {
        fs::read(out.join(name))?.hash(&mut version);
    }
    println!(
        "cargo::rustc-env=NIXIE_ASSETS=assets/{:x}",
        version.finish()
    );
    Ok(())
}
