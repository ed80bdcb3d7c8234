//! Hashes and random text.

use rand::RngExt;
use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

/// SHA-256 of `parts`, each prefixed with its length so that different lists never collide.
pub fn hash_parts<Part: AsRef<[u8]>>(parts: impl IntoIterator<Item = Part>) -> Digest {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

pub fn truncate_to_u64(digest: &Digest) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

pub fn truncate_to_128_bits(digest: &Digest) -> [u8; 16] {
    std::array::from_fn(|index| digest[index])
}

/// `length` characters of Crockford base 32, five bits each, from a cryptographic generator.
pub fn generate_random_text(length: usize) -> String {
    const ALPHABET: &[u8] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    let mut rng = rand::rng();
    (0..length).map(|_| char::from(ALPHABET[rng.random_range(0..ALPHABET.len())])).collect()
}

/// 260 random bits, which is enough for an unsalted hash to be safe to store.
pub fn generate_secret() -> String {
    generate_random_text(52).to_ascii_lowercase()
}
