//! Large texts as content-defined chunks, so that a history which every model call repeats is stored about once.
//!
//! A reference is `#` and the hashes of the chunks. Where those are many, they are themselves kept in chunks, and the
//! reference is `@` and the hashes of those lists.
//!
//! Invariant: a chunk stays while `chunk_uses` names it, for a turn or for a list.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Result, StoreError,
    codec::{Key, compress, decompress},
    db::{Arg, Connection, sql},
};

const HASH_BYTES: usize = 16;
const DIRECT: u8 = b'#';
const LISTED: u8 = b'@';
/// Starts a list, and never a piece of JSON.
const LIST_MARK: u8 = 0;
const MOST_DIRECT: usize = 32;
/// A list ends after one hash in about this many, so that equal runs of chunks make equal lists.
const LIST_LENGTH: u8 = 16;

type Hash = [u8; HASH_BYTES];

fn hashes_in(bytes: &[u8]) -> &[Hash] {
    bytes.as_chunks().0
}

fn args<'a>(hashes: impl IntoIterator<Item = &'a Hash>) -> Vec<Arg> {
    hashes.into_iter().map(|hash| hash.to_vec().into()).collect()
}

/// What stands for a list in `chunk_uses`. No turn's key is negative.
fn key_of_list(hash: &Hash) -> Key {
    Key(u128::from_le_bytes(*hash) as i64 | i64::MIN)
}

pub fn is_reference(heavy: &[u8]) -> bool {
    matches!(heavy.first(), Some(&DIRECT | &LISTED))
}

/// New references' chunks, to be stored in the same transaction as the records that use them.
#[derive(Default)]
pub struct Chunks {
    bodies: HashMap<Hash, Vec<u8>>,
    uses: BTreeSet<(Key, Hash)>,
}

impl Chunks {
    fn keep(&mut self, body: &[u8]) -> Hash {
        let hash = hashes_in(blake3::hash(body).as_bytes())[0];
        self.bodies.entry(hash).or_insert_with(|| body.to_vec());
        hash
    }

    /// Returns the reference.
    pub fn add(&mut self, turn: Key, text: &[u8]) -> Vec<u8> {
        let pieces = fastcdc::v2020::FastCDC::new(text, 512, 2048, 16_384);
        let mut hashes: Vec<Hash> = pieces.map(|piece| self.keep(&text[piece.offset..][..piece.length])).collect();
        let mut form = DIRECT;
        if hashes.len() > MOST_DIRECT {
            form = LISTED;
            let lists = hashes.split_inclusive(|hash| hash[0].is_multiple_of(LIST_LENGTH));
            hashes = lists.map(|list| self.keep(&[&[LIST_MARK], list.as_flattened()].concat())).collect();
        }
        self.uses.extend(hashes.iter().map(|&hash| (turn, hash)));
        [&[form], hashes.as_flattened()].concat()
    }

    pub async fn save(mut self, db: &mut Connection) -> Result<()> {
        let mut wanted: BTreeSet<Hash> = self.uses.iter().map(|&(_, hash)| hash).collect();
        let mut new = BTreeMap::new();
        while !wanted.is_empty() {
            // The lock keeps another replica from deleting a chunk that this transaction is about to use.
            let lock = if db.is_postgres() { "ORDER BY hash FOR KEY SHARE" } else { "" };
            for row in db.rows_in("SELECT hash FROM chunks WHERE hash IN", args(&wanted), lock).await? {
                wanted.remove(row.get::<&[u8]>(0)?);
            }
            for hash in std::mem::take(&mut wanted) {
                let Some(body) = self.bodies.remove(&hash) else { continue };
                for &listed in hashes_in(body.strip_prefix(&[LIST_MARK]).unwrap_or_default()) {
                    self.uses.insert((key_of_list(&hash), listed));
                    wanted.insert(listed);
                }
                let list_key = body.starts_with(&[LIST_MARK]).then(|| key_of_list(&hash).0);
                new.insert(hash, vec![hash.to_vec().into(), compress(&body)?.into(), Arg::Int(list_key)]);
            }
        }

        // Another replica may have stored one meanwhile. Updating it takes the lock.
        let lock = sql!("ON CONFLICT (hash) DO UPDATE SET hash = excluded.hash");
        db.insert(sql!("INSERT INTO chunks (hash, body, list_key) VALUES"), new.into_values().collect(), lock).await?;
        let uses = self.uses.into_iter().map(|(key, hash)| vec![key.into(), hash.to_vec().into()]).collect();
        db.insert(sql!("INSERT INTO chunk_uses (turn_key, hash) VALUES"), uses, sql!("ON CONFLICT DO NOTHING")).await
    }
}

async fn joined(db: &mut Connection, hashes: &[u8]) -> Result<Vec<u8>> {
    let distinct = BTreeSet::from_iter(hashes_in(hashes));
    let rows = db.rows_in("SELECT hash, body FROM chunks WHERE hash IN", args(distinct), "").await?;
    let bodies = rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<HashMap<&[u8], &[u8]>>>()?;
    let mut whole = Vec::new();
    for hash in hashes_in(hashes) {
        let body = decompress(bodies.get(&hash[..]).ok_or_else(|| StoreError::Damaged("a chunk is missing".into()))?)?;
        whole.extend(body.strip_prefix(&[LIST_MARK]).unwrap_or(&body));
    }
    Ok(whole)
}

pub async fn read(db: &mut Connection, reference: &[u8]) -> Result<Vec<u8>> {
    let named = joined(db, &reference[1..]).await?;
    if reference[0] == LISTED { joined(db, &named).await } else { Ok(named) }
}

/// Deletes the chunks that only these turns use.
pub async fn release(db: &mut Connection, turns: &[Key]) -> Result<()> {
    let mut users = turns.to_vec();
    while !users.is_empty() {
        let keys = users.into_iter().map(Into::into).collect();
        let mut hashes = BTreeSet::new();
        for row in db.rows_in("DELETE FROM chunk_uses WHERE turn_key IN", keys, "RETURNING hash").await? {
            hashes.extend(hashes_in(row.get(0)?).iter().copied());
        }
        // Once they are locked, the next statement sees every use that another replica was adding.
        if db.is_postgres() {
            db.rows_in("SELECT 1 FROM chunks WHERE hash IN", args(&hashes), "ORDER BY hash FOR UPDATE").await?;
        }
        let unused = "AND NOT EXISTS (SELECT 1 FROM chunk_uses u WHERE u.hash = chunks.hash) RETURNING list_key";
        users = Vec::new();
        for row in db.rows_in("DELETE FROM chunks WHERE hash IN", args(&hashes), unused).await? {
            users.extend(row.get::<Option<i64>>(0)?.map(Key));
        }
    }
    Ok(())
}
