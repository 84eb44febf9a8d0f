//! The PE container and the metadata streams, and the guards that dotnetdll needs around them.

use super::reader::Reader;
use crate::diag::Result;
use crate::{problem, refuse};
use dotnetdll::binary::cli::Metadata;
use dotnetdll::binary::metadata::{header::Header, table::Tables};
use dotnetdll::dll::DLL;
use object::read::pe::{ImageNtHeaders, PeFile, PeFile32, PeFile64};
use object::{FileKind, LittleEndian, pe};
use scroll::Pread;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// FieldPtr, MethodPtr, ParamPtr, EventPtr, PropertyPtr, EncLog and EncMap.
const EDIT_AND_CONTINUE_TABLES: [usize; 7] = [0x03, 0x05, 0x07, 0x13, 0x16, 0x1E, 0x1F];

thread_local!(static GUARDING: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread means damaged input, so that the panic hook should stay quiet.
pub fn is_guarding() -> bool {
    GUARDING.get()
}

fn guarded<T, E: std::fmt::Display>(parse: impl FnOnce() -> std::result::Result<T, E>) -> Result<T> {
    GUARDING.set(true);
    let result = catch_unwind(AssertUnwindSafe(parse));
    GUARDING.set(false);
    result.map_err(|_| problem!(Damaged, "malformed metadata"))?.map_err(|error| problem!(Damaged, "{error}"))
}

/// Where the streams of a metadata root lie in their file.
#[derive(Default)]
pub struct Streams {
    pub tables: Range<usize>,
    /// The tables are in a `#-` stream, as some rewriters and obfuscators leave them, and so need not be sorted.
    pub is_unoptimized: bool,
    pub strings: Range<usize>,
    pub blobs: Range<usize>,
    pub guids: Range<usize>,
    pub user_strings: Range<usize>,
    pub pdb: Range<usize>,
}

impl Streams {
    pub fn parse(file: &[u8], root: Range<usize>) -> Result<Streams> {
        let metadata: Metadata = guarded(|| file[root.clone()].pread(0))?;
        if metadata.signature != 0x424A_5342 {
            refuse!(Damaged, "the metadata signature is missing");
        }
        let mut streams = Streams::default();
        for header in metadata.stream_headers {
            let start = root.start + header.offset as usize;
            let range = start..start + header.size as usize;
            if range.end > root.end {
                refuse!(Damaged, "a metadata stream lies outside the file");
            }
            match header.name {
                "#~" => streams.tables = range,
                "#-" => (streams.tables, streams.is_unoptimized) = (range, true),
                "#Strings" => streams.strings = range,
                "#Blob" => streams.blobs = range,
                "#GUID" => streams.guids = range,
                "#US" => streams.user_strings = range,
                "#Pdb" => streams.pdb = range,
                _ => {}
            }
        }
        Ok(streams)
    }
}

/// Reads a mask of tables and then, `gap` bytes on, a row count for each.
pub fn row_counts(reader: &mut Reader, gap: usize) -> Result<[u32; 64]> {
    let present = reader.uint(8)?;
    reader.take(gap)?;
    let mut rows = [0; 64];
    for table in (0..64).filter(|table| present >> table & 1 != 0) {
        rows[table] = reader.u32()?;
    }
    Ok(rows)
}

struct Section {
    address: u32,
    file: Range<usize>,
}

pub struct Image {
    pub bytes: Vec<u8>,
    pub streams: Streams,
    sections: Vec<Section>,
    debug_directory: (u32, u32),
    /// The address of the embedded resources.
    pub resources: u32,
}

impl Image {
    pub fn parse(bytes: Vec<u8>) -> Result<(Image, Tables)> {
        let damaged = |error| problem!(Damaged, "{error}");
        let (sections, debug_directory) = match FileKind::parse(&*bytes) {
            Ok(FileKind::Pe32) => outline(&PeFile32::parse(&*bytes).map_err(damaged)?, bytes.len())?,
            Ok(FileKind::Pe64) => outline(&PeFile64::parse(&*bytes).map_err(damaged)?, bytes.len())?,
            _ if bytes.starts_with(b"MZ") => refuse!(Damaged, "the PE header is incomplete"),
            _ => refuse!(NotAnAssembly, "this is not a .NET assembly; pass the .dll that 'dotnet build' wrote"),
        };
        let header = guarded(|| DLL::parse(&bytes))?.cli;
        let (root, resources) = (header.metadata, header.resources.rva);
        let mut image = Image { bytes, streams: Streams::default(), sections, debug_directory, resources };
        let range = image.range_from(root.rva)?;
        if range.len() < root.size as usize {
            refuse!(Damaged, "the metadata is cut short");
        }
        image.streams = Streams::parse(&image.bytes, range.start..range.start + root.size as usize)?;

        // dotnetdll reserves room for the rows before it reads them, and a failed allocation aborts.
        let stream = &image.bytes[image.streams.tables.clone()];
        let rows = row_counts(&mut Reader::at(stream, 8), 8)?;
        if rows.iter().map(|&count| 2 * u64::from(count)).sum::<u64>() > stream.len() as u64 {
            refuse!(Damaged, "the tables have more rows than fit in their stream");
        }
        if image.streams.is_unoptimized && EDIT_AND_CONTINUE_TABLES.iter().any(|&table| rows[table] != 0) {
            refuse!(
                NotAnAssembly,
                "this assembly has edit-and-continue tables, which hybridizer cannot read; pass it as the compiler wrote it, before an obfuscator or another tool"
            );
        }
        let header: Header = guarded(|| stream.pread(0))?;
        Ok((image, header.tables))
    }

    fn range_from(&self, address: u32) -> Result<Range<usize>> {
        let inside = |section: &Section| {
            let offset = address.checked_sub(section.address)? as usize;
            (offset < section.file.len()).then(|| section.file.start + offset..section.file.end)
        };
        self.sections.iter().find_map(inside).ok_or_else(|| problem!(Damaged, "an address lies outside the file"))
    }

    /// The bytes from a relative virtual address to the end of its section.
    pub fn data_from(&self, address: u32) -> Result<&[u8]> {
        Ok(&self.bytes[self.range_from(address)?])
    }

    /// The data of the first debug directory entry of a kind.
    pub fn debug_entry(&self, kind: u32) -> Option<&[u8]> {
        let (address, size) = self.debug_directory;
        self.data_from(address).ok()?.get(..size as usize)?.chunks_exact(28).find_map(|entry| {
            let field = |offset| Reader::at(entry, offset).u32().ok();
            (field(12)? == kind).then(|| self.bytes.get(field(24)? as usize..)?.get(..field(16)? as usize))?
        })
    }
}

fn outline<H: ImageNtHeaders>(file: &PeFile<H>, length: usize) -> Result<(Vec<Section>, (u32, u32))> {
    if file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_none() {
        refuse!(NotAnAssembly, "this is a native library, not a .NET assembly; pass the .dll that holds your C#");
    }
    let mut sections = Vec::new();
    for section in file.section_table().iter() {
        let (start, size) = section.pe_file_range();
        let file = start as usize..start as usize + size as usize;
        if file.end > length {
            refuse!(Damaged, "the file is cut short");
        }
        sections.push(Section { address: section.virtual_address.get(LittleEndian), file });
    }
    let debug = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG).map_or((0, 0), |entry| entry.address_range());
    Ok((sections, debug))
}
