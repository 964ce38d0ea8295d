//! Under `cargo leptos watch`, the browser bundle is read from where that builds it, and open pages reload.

use std::{path::Path, sync::LazyLock};

use leptos::config::{LeptosOptions, get_configuration};

pub const RELOAD_SCRIPT: &str = "reload.js";

pub struct Watch(LeptosOptions);

/// Set only in a binary that `cargo leptos` built.
pub static WATCH: LazyLock<Option<Watch>> = LazyLock::new(|| {
    option_env!("LEPTOS_OUTPUT_NAME")?;
    let read = get_configuration(Some(concat!(env!("CARGO_MANIFEST_DIR"), "/Leptos.toml")));
    let file = read.inspect_err(|error| tracing::error!("Leptos.toml cannot be read: {error}")).ok()?;
    Some(Watch(file.leptos_options))
});

impl Watch {
    pub fn reload_address(&self) -> String {
        format!("ws://127.0.0.1:{}", self.0.reload_port)
    }

    /// `None` for an asset that is compiled in as usual.
    pub fn asset(&self, path: &str) -> Option<Vec<u8>> {
        let LeptosOptions { site_root, site_pkg_dir, output_name, .. } = &self.0;
        let built = |extension: &str| {
            std::fs::read(Path::new(&**site_root).join(&**site_pkg_dir).join(format!("{output_name}.{extension}"))).ok()
        };
        match path {
            "pkg/app.js" => built("js"),
            "pkg/app_bg.wasm" => built("wasm"),
            RELOAD_SCRIPT => Some(
                format!("new WebSocket('{}/live_reload').onmessage = () => location.reload();", self.reload_address())
                    .into(),
            ),
            _ => None,
        }
    }
}
