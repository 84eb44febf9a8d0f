//! Portable PDBs: source lines and the names of locals.

use super::image::{Image, Streams, row_counts};
use super::reader::Reader;
use crate::diag::{Result, Span};
use crate::{problem, refuse};
use std::path::Path;
use std::rc::Rc;

const CODE_VIEW: u32 = 2;
const EMBEDDED: u32 = 17;
const MAX_EMBEDDED_BYTES: usize = 256 << 20;
const MAX_PATH_BYTES: usize = 1 << 15;
const HIDDEN: u32 = 0;

pub struct Pdb {
    bytes: Vec<u8>,
    streams: Streams,
    documents: Vec<Rc<str>>,
    /// By method row: its document, and its blob of sequence points.
    methods: Vec<(u32, u32)>,
    /// Sorted by method row: the method, and its first row in `variables`.
    scopes: Vec<(u32, u32)>,
    /// The slot and the name.
    variables: Vec<(u32, u32)>,
}

impl Pdb {
    /// The PDB inside the assembly at `path`, or the one beside it.
    pub(super) fn find(image: &Image, path: &Path) -> Result<Option<Pdb>> {
        let bytes = match image.debug_entry(EMBEDDED) {
            Some(entry) => {
                let packed = Reader::at(entry, 8).rest();
                miniz_oxide::inflate::decompress_to_vec_with_limit(packed, MAX_EMBEDDED_BYTES)
                    .map_err(|_| problem!(Damaged, "it cannot be decompressed"))?
            }
            None => match std::fs::read(path.with_extension("pdb")) {
                Ok(bytes) => bytes,
                Err(_) => return Ok(None),
            },
        };
        if bytes.starts_with(b"Microsoft C/C++") {
            refuse!(Damaged, "it is a Windows PDB"; "set <DebugType>portable</DebugType>");
        }
        if !bytes.starts_with(b"BSJB") {
            refuse!(Damaged, "it is not a portable PDB");
        }
        let pdb = Pdb::parse(bytes)?;
        let id = image.debug_entry(CODE_VIEW).and_then(|entry| entry.get(4..20));
        if id != pdb.bytes[pdb.streams.pdb.clone()].get(..16) {
            refuse!(Damaged, "it belongs to another build");
        }
        Ok(Some(pdb))
    }

    fn parse(bytes: Vec<u8>) -> Result<Pdb> {
        let streams = Streams::parse(&bytes, 0..bytes.len())?;
        let outer_rows = row_counts(&mut Reader::at(&bytes[streams.pdb.clone()], 24), 0)?;
        let stream = &bytes[streams.tables.clone()];
        let heaps = Reader::at(stream, 6).u8()?;
        let mut reader = Reader::at(stream, 8);
        let rows = row_counts(&mut reader, 8)?;
        let [string, guid, blob] = [1, 2, 4].map(|bit| if heaps & bit != 0 { 4 } else { 2 });
        let index = |count: u32| if count >> 16 != 0 { 4 } else { 2 };

        // Reads a table with these column widths, and keeps two of its columns.
        let mut table = |id: usize, widths: &[usize], keep: (usize, usize)| -> Result<Vec<(u32, u32)>> {
            let mut read_row = || {
                let row = widths.iter().map(|&width| reader.uint(width)).collect::<Result<Vec<_>>>()?;
                Ok((row[keep.0] as u32, row[keep.1] as u32))
            };
            (0..rows[id]).map(|_| read_row()).collect()
        };
        let names = table(0x30, &[blob, guid, blob, guid], (0, 0))?;
        let methods = table(0x31, &[index(rows[0x30]), blob], (0, 1))?;
        let scope = [index(outer_rows[6]), index(rows[0x35]), index(rows[0x33]), index(rows[0x34]), 4, 4];
        let scopes = table(0x32, &scope, (0, 2))?;
        let variables = table(0x33, &[2, 2, string], (1, 2))?;

        let mut pdb = Pdb { bytes, streams, documents: Vec::new(), methods, scopes, variables };
        pdb.documents = names.iter().map(|&(name, _)| pdb.document_name(name)).collect::<Result<_>>()?;
        Ok(pdb)
    }

    fn blob(&self, index: u32) -> Result<&[u8]> {
        Reader::at(&self.bytes[self.streams.blobs.clone()], index as usize).blob()
    }

    fn document_name(&self, index: u32) -> Result<Rc<str>> {
        let mut reader = Reader::new(self.blob(index)?);
        let separator = [reader.u8()?];
        let (mut parts, mut length) = (Vec::new(), 0);
        while !reader.is_empty() {
            let part = self.blob(reader.compressed()?)?;
            length += part.len() + 1;
            if length > MAX_PATH_BYTES {
                refuse!(Damaged, "a file name is too long");
            }
            parts.push(part);
        }
        Ok(String::from_utf8_lossy(&parts.join(if separator == [0] { &[][..] } else { &separator })).into())
    }

    /// The IL offset at which each statement of a method starts, in order. Damage cuts the list short.
    pub fn sequence_points(&self, method: u32) -> Vec<(u32, Span)> {
        let mut points = Vec::new();
        if let Some(&(document, blob)) = self.methods.get(method as usize - 1) {
            self.read_points(document, blob, &mut points).ok();
        }
        points
    }

    fn read_points(&self, mut document: u32, blob: u32, points: &mut Vec<(u32, Span)>) -> Result<()> {
        let mut reader = Reader::new(self.blob(blob)?);
        reader.compressed()?;
        if document == 0 {
            document = reader.compressed()?;
        }
        let (mut offset, mut start) = (None::<u32>, None::<(u32, u32)>);
        while !reader.is_empty() {
            let step = reader.compressed()?;
            if step == 0 && offset.is_some() {
                document = reader.compressed()?;
                continue;
            }
            let at = *offset.insert(offset.unwrap_or(0).saturating_add(step));
            let lines = reader.compressed()?;
            let columns = if lines == 0 { reader.compressed()? as i32 } else { reader.compressed_signed()? };
            if lines == HIDDEN && columns == 0 {
                continue;
            }
            let (line, column) = *start.insert(match start {
                None => (reader.compressed()?, reader.compressed()?),
                Some((line, column)) => (
                    line.saturating_add_signed(reader.compressed_signed()?),
                    column.saturating_add_signed(reader.compressed_signed()?),
                ),
            });
            let Some(file) = self.documents.get((document as usize).wrapping_sub(1)) else { break };
            let (end_line, end_column) = (line.saturating_add(lines), column.saturating_add_signed(columns));
            points.push((at, Span { file: file.clone(), line, column, end_line, end_column }));
        }
        Ok(())
    }

    /// The slot and the name of each local that has one.
    pub fn local_names(&self, method: u32) -> impl Iterator<Item = (u32, &str)> {
        let first_variable = |scope: usize| {
            self.scopes.get(scope).map_or(self.variables.len(), |&(_, row)| (row as usize).saturating_sub(1))
        };
        let start = first_variable(self.scopes.partition_point(|&(owner, _)| owner < method));
        let end = first_variable(self.scopes.partition_point(|&(owner, _)| owner <= method));
        let strings = &self.bytes[self.streams.strings.clone()];
        let variables = self.variables.get(start..end).unwrap_or_default();
        variables.iter().map(move |&(slot, name)| (slot, Reader::at(strings, name as usize).c_string()))
    }
}
