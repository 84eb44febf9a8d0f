//! The block of each collective's kernel, by the bytes of its items. The numbers were chosen on an H200.
//!
//! One set serves every GPU: a block has at most Turing's 64 KB of shared memory, and those that are to share a
//! multiprocessor have at most Ampere's 1,536 threads. The shared bytes follow the kernels' layouts.

#[derive(Clone, Copy)]
pub struct Shape {
    pub threads: u32,
    /// The packs or keys that a thread takes at a time.
    pub each: u32,
    /// The items that a block takes at a time.
    pub tile: u32,
    /// How many blocks the registers must leave room for.
    pub resident_blocks: u32,
    pub shared_bytes: u32,
    /// For a kernel whose blocks take one tile after another.
    pub most_blocks: Option<u32>,
}

/// Its items are bytes.
pub const CLEAR: Shape =
    Shape { threads: 256, each: 1, tile: 16384, resident_blocks: 1, shared_bytes: 0, most_blocks: Some(1024) };
/// Up to so many, one block is faster than two launches.
pub const TILES_REDUCED_ALONE: u32 = 2;
pub const MOST_REDUCING_BLOCKS: u32 = 1024;
pub const TOP_DIGIT_BITS: u32 = 11;
/// The size of a `hyb::top_threshold`.
pub const TOP_THRESHOLD_BYTES: u32 = 32 + (4 << TOP_DIGIT_BITS);

/// Each thread takes `each` of `hyb::item_pack`.
fn of_packs(bytes: u32, threads: u32, each: u32, resident_blocks: u32) -> Shape {
    let tile = threads * each * if 16 % bytes == 0 { 16 / bytes } else { 1 };
    Shape { threads, each, tile, resident_blocks, shared_bytes: 0, most_blocks: None }
}

/// For a `hyb::staged_tile`, and a `hyb::scan_grid` of totals that have `total_bytes`.
fn staged(bytes: u32, total_bytes: u32) -> Shape {
    let (threads, each, resident_blocks) = match bytes {
        1 => (256, 3, 3),
        2 => (256, 5, 3),
        4 | 16 => (128, 11, 6),
        8 => (128, 15, 6),
        _ => (128, (176 / bytes).min(15) | 1, if bytes < 32 { 6 } else { 3 }),
    };
    let shape = of_packs(bytes, threads, each, resident_blocks);
    Shape { shared_bytes: shape.tile * bytes + (threads / 32 + 5) * total_bytes, ..shape }
}

/// For a `hyb::tile_sorter`, with more shared memory for the block and for each key.
fn of_keys(threads: u32, each: u32, resident_blocks: u32, block_bytes: u32, key_bytes: u32) -> Shape {
    let tile = threads * each;
    let shared_bytes = 32 * threads + 32 + block_bytes + tile * key_bytes;
    Shape { threads, each, tile, resident_blocks, shared_bytes, most_blocks: None }
}

pub fn reduce(bytes: u32) -> Shape {
    let each = if bytes > 16 { (64 / bytes).max(1) } else { 4 };
    Shape { most_blocks: Some(MOST_REDUCING_BLOCKS), ..of_packs(bytes, 256, each, if bytes > 16 { 2 } else { 4 }) }
}

pub fn scan(bytes: u32) -> Shape {
    staged(bytes, bytes)
}

pub fn count_digits(bytes: u32) -> Shape {
    Shape { shared_bytes: 1024 * bytes, most_blocks: Some(528), ..of_packs(bytes, 512, 4, 3) }
}

pub fn sort_pass(bytes: u32, value_bytes: u32) -> Shape {
    let widest = bytes.max(value_bytes);
    let (threads, each, resident_blocks, key_bytes) = match value_bytes {
        0 => (384, if widest == 8 { 12 } else { 20 }, 3, widest),
        1 | 2 | 4 | 8 => (384, if widest == 8 { 16 } else { 20 }, 2, widest),
        16 => (384, 8, 2, widest),
        // These do not follow their keys through shared memory, but are fetched by their place in the tile.
        _ => (384, if bytes == 8 { 12 } else { 16 }, 2, bytes + 2),
    };
    of_keys(threads, each, resident_blocks, 1024, key_bytes)
}

pub fn sort_in_block(bytes: u32) -> Shape {
    of_keys(512, if bytes == 8 { 8 } else { 10 }, 1, 0, bytes + 2)
}

pub fn copy(value_bytes: u32) -> Shape {
    Shape { tile: 16384 / value_bytes.max(1), most_blocks: None, ..CLEAR }
}

pub fn narrow_top(bytes: u32) -> Shape {
    Shape { shared_bytes: 4 << TOP_DIGIT_BITS, ..count_digits(bytes) }
}

pub fn gather_top(bytes: u32) -> Shape {
    staged(bytes, 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_block_fits_every_gpu() {
        let mut shapes: Vec<_> = (1..=64).flat_map(|bytes| [reduce(bytes), scan(bytes)]).collect();
        for bytes in [1, 2, 4, 8] {
            shapes.extend([count_digits, sort_in_block, narrow_top, gather_top].map(|shape| shape(bytes)));
            shapes.extend((0..=64).map(|value_bytes| sort_pass(bytes, value_bytes)));
        }
        for shape in shapes {
            assert!(shape.shared_bytes <= 63 << 10 && shape.threads * shape.resident_blocks <= 1536);
        }
    }
}
