//! An id that has to be masked becomes a pseudonym, since one mask for all would make two users one.

use super::redact::Redactor;

const LETTERS: usize = 16;

pub type PseudonymKey = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Identity {
    User,
    Conversation,
    /// A key of the state that conversations share.
    StateKey,
}

impl Identity {
    fn prefix(self) -> &'static str {
        match self {
            Self::User => "user-",
            Self::Conversation => "conversation-",
            Self::StateKey => "key-",
        }
    }

    pub fn is_pseudonym(self, id: &str) -> bool {
        let letters = id.strip_prefix(self.prefix()).unwrap_or_default();
        letters.len() == LETTERS && letters.bytes().all(|byte| byte.is_ascii_lowercase())
    }

    fn spell(self, hash: blake3::Hash) -> String {
        let letters = hash.as_bytes()[..LETTERS].iter().map(|byte| char::from(b'a' + byte % 26));
        self.prefix().chars().chain(letters).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Pseudonyms {
    own_key: PseudonymKey,
    /// Those of stores that were moved into this one.
    imported_keys: Vec<PseudonymKey>,
}

impl Pseudonyms {
    pub fn new(own_key: PseudonymKey, imported_keys: Vec<PseudonymKey>) -> Self {
        Self { own_key, imported_keys }
    }

    pub fn keys(&self) -> impl Iterator<Item = &PseudonymKey> {
        [&self.own_key].into_iter().chain(&self.imported_keys)
    }

    /// The id as it is stored from now on.
    pub fn stored(&self, identity: Identity, id: &str, redactor: &Redactor) -> String {
        if is_plain(identity, id, redactor) {
            return id.into();
        }
        identity.spell(blake3::keyed_hash(&self.own_key, id.as_bytes()))
    }

    /// Every pseudonym that the id may be stored under, the current one first.
    pub fn aliases(&self, identity: Identity, id: &str, redactor: &Redactor) -> Vec<String> {
        if is_plain(identity, id, redactor) {
            return Vec::new();
        }
        let keyed = self.keys().map(|key| blake3::keyed_hash(key, id.as_bytes()));
        // The first format made pseudonyms with no key.
        keyed.chain([blake3::hash(id.as_bytes())]).map(|hash| identity.spell(hash)).collect()
    }
}

fn is_plain(identity: Identity, id: &str, redactor: &Redactor) -> bool {
    identity.is_pseudonym(id) || redactor.text(id) == id
}
