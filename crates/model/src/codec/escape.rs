//! Writes JSON strings. Every request holds the whole history again, most of it tool output in short lines,
//! and a general serializer makes two calls for each line end.

const BLOCK: usize = 8;
const LONGEST_ESCAPE: usize = 6;

/// What stands for each byte, and in the last place how long that is.
static ESCAPES: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < table.len() {
        let short = match byte as u8 {
            quoted @ (b'"' | b'\\') => quoted,
            0x08 => b'b',
            b'\t' => b't',
            b'\n' => b'n',
            0x0c => b'f',
            b'\r' => b'r',
            _ => 0,
        };
        let digits = b"0123456789abcdef";
        table[byte] = match (short, byte) {
            (1.., _) => [b'\\', short, 0, 0, 0, 0, 0, 2],
            (0, ..0x20) => [b'\\', b'u', b'0', b'0', digits[byte >> 4], digits[byte & 15], 0, 6],
            _ => [byte as u8, 0, 0, 0, 0, 0, 0, 1],
        };
        byte += 1;
    }
    table
};

/// Adds `text` to a string whose opening quote has been written.
pub fn escape(text: &str, out: &mut Vec<u8>) {
    const PIECE: usize = 16 * BLOCK;
    let mut buffer = [0; PIECE * LONGEST_ESCAPE + BLOCK];
    for piece in text.as_bytes().chunks(PIECE) {
        let mut end = 0;
        let (blocks, rest) = piece.as_chunks::<BLOCK>();
        for block in blocks {
            if is_plain(u64::from_ne_bytes(*block)) {
                buffer[end..][..BLOCK].copy_from_slice(block);
                end += BLOCK;
            } else {
                end = expand(block, &mut buffer, end);
            }
        }
        end = expand(rest, &mut buffer, end);
        out.extend_from_slice(&buffer[..end]);
    }
}

/// Each entry is written whole and then partly written over, which takes no branch that could be mispredicted.
fn expand(bytes: &[u8], buffer: &mut [u8], mut end: usize) -> usize {
    for byte in bytes {
        let entry = ESCAPES[usize::from(*byte)];
        if let Some(place) = buffer[end..].first_chunk_mut() {
            *place = entry;
        }
        end += usize::from(entry[7]);
    }
    end
}

/// Whether none of the eight bytes is a control character, a quote or a backslash.
fn is_plain(word: u64) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_in_every_place_is_written_as_serde_writes_it() {
        for character in ('\0'..='\u{ff}').chain(['€', '🙂']) {
            let placed = (0..20).map(|at| format!("{}{character}{}", "a".repeat(at), "z".repeat(9)));
            for text in placed.chain([character.to_string().repeat(300)]) {
                let mut out = vec![b'"'];
                escape(&text, &mut out);
                out.push(b'"');
                assert_eq!(out, serde_json::to_vec(&text).unwrap(), "{text:?}");
            }
        }
    }
}
