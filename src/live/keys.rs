//! Making, revoking and recognising named keys. Each use asks the store, so a revocation holds at once on every replica.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use trace::{
    keys::{Caller, KeyEntry, NewKey},
    shorten,
};

use super::{Live, now};
use crate::store::StoreError;

const KEY_PREFIX: &str = "ask_";
const SESSION_PREFIX: &str = "key-";
const LONGEST_NAME: usize = 100;
const LONGEST_PROJECT: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("a key's name has 1 to {LONGEST_NAME} characters on one line, and not only dots")]
    Name,
    #[error("a key's project has 1 to {LONGEST_PROJECT} characters on one line; leave it out for all projects")]
    Project,
    #[error("a key named `{0}` is in force; revoke it, or choose another name")]
    Taken(String),
    #[error("no key named `{0}` is in force")]
    Unknown(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a request has shown of a key. A browser keeps this and not the key, and the store keeps only its hash.
#[derive(Clone)]
pub struct Credential(String);

impl Credential {
    pub fn of_key(key: &str) -> Option<Self> {
        let derived = || hex::encode(blake3::derive_key("agent-steps key session", key.as_bytes()));
        key.starts_with(KEY_PREFIX).then(|| Self(format!("{SESSION_PREFIX}{}", derived())))
    }

    pub fn of_session(session: &str) -> Option<Self> {
        session.starts_with(SESSION_PREFIX).then(|| Self(session.into()))
    }

    pub fn session(&self) -> &str {
        &self.0
    }

    fn hash(&self) -> String {
        blake3::hash(self.0.as_bytes()).to_string()
    }
}

fn is_plain(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.chars().count()) && !text.contains(char::is_control)
}

impl Live {
    /// Returns the key.
    pub async fn create_key(&self, asked: NewKey) -> Result<String, KeyError> {
        let new =
            NewKey { name: asked.name.trim().into(), project: asked.project.map(|name| name.trim().into()), ..asked };
        if !is_plain(&new.name, LONGEST_NAME) || new.name.chars().all(|c| c == '.') {
            return Err(KeyError::Name);
        }
        if new.project.as_ref().is_some_and(|name| !is_plain(name, LONGEST_PROJECT)) {
            return Err(KeyError::Project);
        }
        let key = format!("{KEY_PREFIX}{}", hex::encode(crate::store::random_bytes::<24>()));
        let credential = Credential::of_key(&key).expect("it has the prefix");
        if !self.store.add_key(&credential.hash(), &new, now()).await? {
            return Err(KeyError::Taken(new.name));
        }
        self.has_keys.store(true, Relaxed);
        Ok(key)
    }

    pub async fn revoke_key(&self, name: &str) -> Result<(), KeyError> {
        if self.store.revoke_key(name.trim(), now()).await? {
            Ok(())
        } else {
            Err(KeyError::Unknown(shorten(name, LONGEST_NAME)))
        }
    }

    pub async fn keys(&self) -> Result<Vec<KeyEntry>, StoreError> {
        self.store.keys().await
    }

    /// `None` unless the key is in force.
    pub async fn caller_with(&self, credential: &Credential) -> Result<Option<Caller>, StoreError> {
        let entry = self.store.key_in_force(&credential.hash()).await?;
        Ok(entry.map(|key| Caller { key_name: Some(key.name), role: key.role, project: key.project }))
    }

    /// Whether a key has ever been made. While the store is away the last answer stands, so that the proxy goes on.
    pub async fn look_for_keys(&self) -> bool {
        const PATIENCE: Duration = Duration::from_millis(500);
        if !self.has_keys()
            && let Ok(Ok(true)) = tokio::time::timeout(PATIENCE, self.store.has_keys()).await
        {
            self.has_keys.store(true, Relaxed);
        }
        self.has_keys()
    }

    /// As last seen.
    pub fn has_keys(&self) -> bool {
        self.has_keys.load(Relaxed)
    }
}
