//! A short hash that is stored, and so must never change: FNV-1a.

pub fn of<'a>(pieces: impl IntoIterator<Item = &'a str>) -> u64 {
    const START: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x100_0000_01b3;
    // No text holds this byte, so it keeps the pieces apart.
    let bytes = pieces.into_iter().flat_map(|piece| piece.bytes().chain([0xff]));
    bytes.fold(START, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME))
}

/// Eight hex digits, for people to read.
pub fn short<'a>(pieces: impl IntoIterator<Item = &'a str>) -> String {
    let hash = of(pieces);
    format!("{:08x}", (hash >> 32) as u32 ^ hash as u32)
}
