//! The strings of a `.resources` file, which is where .NET keeps the messages of its exceptions.

use super::reader::Reader;
use crate::diag::Result;
use crate::refuse;

const MAGIC: u32 = 0xBEEF_CACE;
const STRING_CODE: usize = 1;

pub fn find_string(file: &[u8], name: &str) -> Result<Option<String>> {
    let mut reader = Reader::new(file);
    let (magic, _, header_size) = (reader.u32()?, reader.u32()?, reader.u32()?);
    reader.take(header_size as usize)?;
    if magic != MAGIC || reader.u32()? != 2 {
        refuse!(Damaged, "the resources have a format that we do not know");
    }
    let (count, type_count) = (reader.u32()?, reader.u32()?);
    (0..type_count).try_for_each(|_| counted(&mut reader).map(drop))?;
    reader.position = reader.position.next_multiple_of(8);
    // A hash and a position for each name. The names themselves follow, in a row.
    reader.take(8 * count as usize)?;
    let data = reader.u32()? as usize;
    let wanted: Vec<u8> = name.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for _ in 0..count {
        let (found, offset) = (counted(&mut reader)?, reader.u32()? as usize);
        if found == wanted {
            let value = &mut Reader::at(file, data + offset);
            let text = (seven_bit_number(value)? == STRING_CODE).then(|| counted(value)).transpose()?;
            return Ok(text.map(|bytes| String::from_utf8_lossy(bytes).into()));
        }
    }
    Ok(None)
}

fn counted<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8]> {
    seven_bit_number(reader).and_then(|length| reader.take(length))
}

fn seven_bit_number(reader: &mut Reader) -> Result<usize> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = reader.u8()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Ok(number)
}
