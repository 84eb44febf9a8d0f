//! A cursor over untrusted little-endian bytes.

use crate::diag::Result;
use crate::refuse;

#[derive(Clone)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader { bytes, position: 0 }
    }

    pub fn at(bytes: &'a [u8], position: usize) -> Self {
        Reader { bytes, position }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let Some(bytes) = self.rest().get(..count) else { refuse!(Damaged, "data ends too early") };
        self.position += count;
        Ok(bytes)
    }

    /// An unsigned integer of up to 8 bytes.
    pub fn uint(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.uint(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.uint(4)? as u32)
    }

    /// ECMA-335 II.23.2.
    pub fn compressed(&mut self) -> Result<u32> {
        let first = self.u8()?;
        let (bits, more) = match first.leading_ones() {
            0 => (first, 0),
            1 => (first & 0x3F, 1),
            2 => (first & 0x1F, 3),
            _ => refuse!(Damaged, "bad compressed integer"),
        };
        Ok(self.take(more)?.iter().fold(u32::from(bits), |value, &byte| value << 8 | u32::from(byte)))
    }

    pub fn compressed_signed(&mut self) -> Result<i32> {
        let start = self.position;
        let raw = self.compressed()?;
        let bits = [6, 13, 0, 28][self.position - start - 1];
        Ok((raw >> 1) as i32 - ((raw as i32 & 1) << bits))
    }

    /// A count of items that each take at least a byte, so that it cannot ask for more memory than the input has.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.compressed()? as usize;
        if count > self.rest().len() {
            refuse!(Damaged, "a count exceeds the data that follows it");
        }
        Ok(count)
    }

    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let length = self.count()?;
        self.take(length)
    }

    /// NUL-terminated UTF-8; empty if it is not.
    pub fn c_string(&self) -> &'a str {
        std::ffi::CStr::from_bytes_until_nul(self.rest()).ok().and_then(|text| text.to_str().ok()).unwrap_or("")
    }
}

#[cfg(test)]
mod tests {
    use super::Reader;

    #[test]
    fn compressed_integers_of_each_width() {
        assert_eq!(Reader::new(&[0x7F]).compressed(), Ok(0x7F));
        assert_eq!(Reader::new(&[0xAE, 0x57]).compressed(), Ok(0x2E57));
        assert_eq!(Reader::new(&[0xDF, 0xFF, 0xFF, 0xFF]).compressed(), Ok(0x1FFF_FFFF));
        assert_eq!(Reader::new(&[0x7B]).compressed_signed(), Ok(-3));
        assert_eq!(Reader::new(&[0x80, 0x01]).compressed_signed(), Ok(-8192));
        assert_eq!(Reader::new(&[0xC0, 0, 0, 1]).compressed_signed(), Ok(-(1 << 28)));
        assert!(Reader::new(&[0xC0, 0]).compressed().is_err());
    }
}
