//! Encrypts the real values that redaction takes out of what a run needs later. The key is never in the store, so a
//! store or a backup alone gives away nothing that its pages would not.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand::{SecureRandom, SystemRandom},
};
use serde_json::Value;

use super::{
    codec::{compress, decompress},
    error::Result,
};

/// Each place where the real value differs from the masked one, as a JSON pointer and what belongs there.
type Differences = Vec<(String, Value)>;

pub enum KeySource {
    /// Replicas share one.
    Secret(String),
    /// Made when the first value is sealed.
    File(PathBuf),
    /// Gone with the process.
    Temporary,
}

pub struct Seal {
    source: KeySource,
    key: OnceLock<LessSafeKey>,
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

fn key_of(secret: &str) -> LessSafeKey {
    let bytes = blake3::derive_key("agent-steps sealed values", secret.trim().as_bytes());
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &bytes).expect("the key has the cipher's length"))
}

/// Of two processes that make the file at once, both end up with the first one's key.
fn read_or_create(path: &Path) -> std::io::Result<String> {
    if !path.exists() {
        let directory = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(file, "{}", hex::encode(random_bytes::<32>()))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path).ok();
    }
    std::fs::read_to_string(path)
}

impl Seal {
    pub fn new(source: KeySource) -> Self {
        Self { source, key: OnceLock::new() }
    }

    fn key(&self) -> &LessSafeKey {
        let temporary = || key_of(&hex::encode(random_bytes::<32>()));
        self.key.get_or_init(|| match &self.source {
            KeySource::Secret(secret) => key_of(secret),
            KeySource::Temporary => temporary(),
            KeySource::File(path) => read_or_create(path).map_or_else(
                |error| {
                    let path = path.display();
                    tracing::warn!("cannot keep a key in {path} ({error}), so sealed values last only until this process ends; set AGENT_STEPS_SECRET");
                    temporary()
                },
                |secret| key_of(&secret),
            ),
        })
    }

    /// Only the differences are kept, so a long history with one secret stays small.
    pub fn seal(&self, masked: &Value, real: &Value) -> Result<Vec<u8>> {
        let mut differences = Differences::new();
        collect_differences(masked, real, String::new(), &mut differences);
        let mut sealed = compress(&serde_json::to_vec(&differences)?)?;
        let nonce = random_bytes::<NONCE_LEN>();
        self.key()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)
            .expect("the cipher takes far more than a record holds");
        Ok([&nonce[..], &sealed].concat())
    }

    /// `None` if it was sealed with another key.
    pub fn open(&self, masked: &Value, sealed: &[u8]) -> Option<Value> {
        if matches!(&self.source, KeySource::File(path) if self.key.get().is_none() && !path.exists()) {
            return None;
        }
        let (nonce, encrypted) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let mut buffer = encrypted.to_vec();
        let opened = self.key().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut buffer).ok()?;
        let differences: Differences = serde_json::from_slice(&decompress(opened).ok()?).ok()?;
        let mut real = masked.clone();
        for (pointer, value) in differences {
            *real.pointer_mut(&pointer)? = value;
        }
        Some(real)
    }
}

fn collect_differences(masked: &Value, real: &Value, pointer: String, differences: &mut Differences) {
    match (masked, real) {
        _ if masked == real => {}
        (Value::Object(masked), Value::Object(real)) if masked.keys().eq(real.keys()) => {
            for ((key, masked), real) in masked.iter().zip(real.values()) {
                let key = key.replace('~', "~0").replace('/', "~1");
                collect_differences(masked, real, format!("{pointer}/{key}"), differences);
            }
        }
        (Value::Array(masked), Value::Array(real)) if masked.len() == real.len() => {
            for (index, (masked, real)) in masked.iter().zip(real).enumerate() {
                collect_differences(masked, real, format!("{pointer}/{index}"), differences);
            }
        }
        _ => differences.push((pointer, real.clone())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_same_secret_opens_a_sealed_value() {
        let real = json!({"a/b": ["same", {"pin": 1234}], "keys": {"me@shop": 1.50}});
        let masked = json!({"a/b": ["same", {"pin": "[redacted]"}], "keys": {"[redacted]": 1.50}});
        let with = |secret: &str| Seal::new(KeySource::Secret(secret.into()));
        let sealed = with("one").seal(&masked, &real).unwrap();
        assert_eq!(with("one").open(&masked, &sealed), Some(real));
        assert_eq!(with("another").open(&masked, &sealed), None);
        assert_eq!(with("one").open(&masked, &sealed[..5]), None);
    }
}
