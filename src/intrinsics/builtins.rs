//! `.builtins` files: XML that maps managed methods to native functions.

use crate::diag::{Diagnostic, Span};
use crate::embedded::SUPPORT_FILES;
use crate::problem;
use crate::types::Flavor;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use rustc_hash::FxHashMap;
use std::error::Error;
use std::path::Path;

const ROOT: &str = "BuiltInConfiguration";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    pub declaring_type: String,
    pub method: String,
    pub parameters: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Builtins {
    functions: FxHashMap<Key, String>,
    /// Those of Hybridizer's own standard files, which only fill gaps.
    fallbacks: FxHashMap<Key, String>,
    written: Vec<(Key, Span)>,
}

fn standard_name(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Cuda => "hybridizer.cuda.builtins",
        Flavor::Omp => "hybridizer.c.builtins",
    }
}

impl Builtins {
    pub fn standard(flavor: Flavor) -> Builtins {
        let (_, text) = SUPPORT_FILES.iter().find(|(path, _)| *path == standard_name(flavor)).expect("it is embedded");
        let mappings = parse(text).expect("the standard mappings are valid").into_iter();
        Builtins { functions: mappings.map(|mapping| (mapping.key, mapping.native)).collect(), ..Builtins::default() }
    }

    /// Adds a file's mappings. A standard name that is no file stands for the embedded copy, which is always in use.
    pub fn read(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let name = path.file_name().unwrap_or_default();
        let is_standard =
            [Flavor::Cuda, Flavor::Omp].iter().any(|&flavor| name.eq_ignore_ascii_case(standard_name(flavor)));
        if is_standard && !path.exists() {
            return Ok(());
        }
        let bytes = std::fs::read(path)
            .map_err(|error| problem!(Unreadable, "cannot read this .builtins file: {error}").at(Span::file(path)))?;
        // XML starts with an ASCII character, so a zero byte there means UTF-16 even where no mark says so.
        let unmarked = match bytes[..] {
            [_, 0, ..] => UTF_16LE,
            [0, ..] => UTF_16BE,
            _ => UTF_8,
        };
        let (text, _, is_malformed) = unmarked.decode(&bytes);
        // An editor that saves "ANSI" leaves the XML declaration as it was.
        let text = if is_malformed { WINDOWS_1252.decode(&bytes).0 } else { text };
        let span = |offset: usize| {
            let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count();
            Span::line(&path.to_string_lossy(), line as u32 + 1)
        };
        let mappings = parse(&text).map_err(|(offset, message)| problem!(BadBuiltins, "{message}").at(span(offset)))?;
        for Mapping { key, native, offset } in mappings {
            if is_standard {
                self.fallbacks.insert(key, native);
            } else {
                self.written.push((key.clone(), span(offset)));
                self.functions.insert(key, native);
            }
        }
        Ok(())
    }

    /// The mappings of the user's own files, and where each is.
    pub fn written(&self) -> &[(Key, Span)] {
        &self.written
    }

    pub fn get(&self, key: &Key) -> Option<&str> {
        self.functions.get(key).map(String::as_str)
    }

    pub fn fallback(&self, key: &Key) -> Option<&str> {
        self.fallbacks.get(key).map(String::as_str)
    }

    pub fn maps_type(&self, full_name: &str) -> bool {
        self.functions.keys().chain(self.fallbacks.keys()).any(|key| key.declaring_type == full_name)
    }
}

#[derive(Default)]
struct Mapping {
    key: Key,
    native: String,
    /// Where its element starts in the text.
    offset: usize,
}

/// An error comes with its offset in the text.
fn parse(text: &str) -> Result<Vec<Mapping>, (usize, String)> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut parser = Parser::default();
    loop {
        let offset = reader.buffer_position() as usize;
        let step = match reader.read_event() {
            Ok(Event::Eof) => match parser.path.last() {
                Some(open) => Err(format!("the file ends before </{open}>")),
                None if parser.saw_root => return Ok(parser.mappings),
                None => Err(format!("the file holds no XML element, and must hold <{ROOT}>")),
            },
            Ok(event) => parser.accept(event, offset),
            Err(error) => Err(format!("this is not well-formed XML: {}", error.source().unwrap_or(&error))),
        };
        step.map_err(|message| (reader.buffer_position() as usize, message))?;
    }
}

#[derive(Default)]
struct Parser {
    path: Vec<String>,
    saw_root: bool,
    text: String,
    current: Mapping,
    mappings: Vec<Mapping>,
}

impl Parser {
    fn accept(&mut self, event: Event, offset: usize) -> Result<(), String> {
        match event {
            Event::Start(element) => return self.open(&element, offset),
            Event::End(_) => return self.close(),
            Event::Text(text) => self.text += &text.xml10_content(),
            Event::CData(text) => self.text += &text.xml10_content(),
            Event::GeneralRef(entity) => {
                self.text += &quick_xml::escape::unescape(&format!("&{};", entity.xml10_content()))
                    .map_err(|error| error.to_string())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, element: &BytesStart, offset: usize) -> Result<(), String> {
        let name = element.local_name().as_ref().to_owned();
        let path: Vec<&str> = self.path.iter().map(String::as_str).collect();
        match (&path[..], name.as_str()) {
            ([], ROOT) => self.saw_root = true,
            ([], _) => return Err(format!("the root element is <{name}>, and must be <{ROOT}>")),
            ([_, "Functions"], "BuiltInFunction") => {
                let attribute = |wanted: &str| {
                    let found = element.try_get_attribute(wanted).map_err(|error| error.to_string())?;
                    let found = found.ok_or_else(|| format!("<BuiltInFunction> needs the attribute {wanted}"))?;
                    found
                        .normalized_value(XmlVersion::Implicit1_0)
                        .map(|value| value.trim().to_owned())
                        .map_err(|error| error.to_string())
                };
                let key = Key {
                    declaring_type: attribute("DeclaringType")?,
                    method: attribute("MethodName")?,
                    parameters: Vec::new(),
                };
                self.current = Mapping { key, native: String::new(), offset };
            }
            // A misspelt element here would silently drop a mapping.
            ([_, "Functions"], _) => return Err(format!("<Functions> holds <BuiltInFunction> elements, not <{name}>")),
            ([_], "BuiltInFunction") => return Err("<BuiltInFunction> belongs inside <Functions>".into()),
            ([_], other) if other.eq_ignore_ascii_case("Functions") && other != "Functions" => {
                return Err(format!("<{name}> must be spelt <Functions>"));
            }
            ([_, "Functions", _, other], "string")
                if *other != "MethodParameters" && other.to_lowercase().contains("param") =>
            {
                return Err(format!("the parameters belong in <MethodParameters>, not <{other}>"));
            }
            ([_, "Functions", _, "MethodParameters"], other) if other != "string" => {
                return Err(format!("<MethodParameters> holds <string> elements, not <{name}>"));
            }
            _ => {}
        }
        self.path.push(name);
        self.text.clear();
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        let path: Vec<&str> = self.path.iter().map(String::as_str).collect();
        let text = self.text.trim().to_owned();
        match path[..] {
            [_, "Functions", _, "MethodParameters", _] => self.current.key.parameters.push(text),
            [_, "Functions", _, "IntrinsicFunction", "Name"] if !text.is_empty() => self.current.native = text,
            [_, "Functions", _] if self.current.native.is_empty() => {
                return Err(format!("the mapping of '{}' needs <IntrinsicFunction><Name>", self.current.key.method));
            }
            [_, "Functions", _] => self.mappings.push(std::mem::take(&mut self.current)),
            _ => {}
        }
        self.path.pop();
        Ok(())
    }
}
