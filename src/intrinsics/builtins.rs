//! `.builtins` files: XML that maps managed methods to native functions.

use crate::diag::{Diagnostic, Span};
use crate::embedded::SUPPORT_FILES;
use crate::problem;
use crate::types::Flavor;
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
        let mut builtins = Builtins::default();
        builtins.parse(text).expect("the standard mappings are valid");
        builtins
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
        let (text, mut file) = (decode(&bytes), Builtins::default());
        file.parse(&text).map_err(|(position, message)| {
            let line = text.bytes().take(position).filter(|&byte| byte == b'\n').count() as u32 + 1;
            problem!(BadBuiltins, "{message}").at(Span::line(&path.to_string_lossy(), line))
        })?;
        if is_standard { &mut self.fallbacks } else { &mut self.functions }.extend(file.functions);
        Ok(())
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

    /// An error comes with its offset in the text.
    fn parse(&mut self, text: &str) -> Result<(), (usize, String)> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut parser = Parser::default();
        loop {
            let step = match reader.read_event() {
                Ok(Event::Eof) if parser.saw_root && parser.path.is_empty() => return Ok(()),
                Ok(Event::Eof) => {
                    Err(format!("the file ends before </{}>", parser.path.last().map_or(ROOT, String::as_str)))
                }
                Ok(event) => parser.accept(event, self),
                Err(error) => Err(format!("this is not well-formed XML: {}", error.source().unwrap_or(&error))),
            };
            step.map_err(|message| (reader.buffer_position() as usize, message))?;
        }
    }
}

/// UTF-8, or UTF-16 of either byte order, with or without a mark; failing those, Latin-1.
fn decode(bytes: &[u8]) -> String {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] | [_, 0, ..] => wide(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, _, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect()),
    };
    text.trim_start_matches('\u{feff}').to_owned()
}

#[derive(Default)]
struct Parser {
    path: Vec<String>,
    saw_root: bool,
    text: String,
    key: Key,
    native: Option<String>,
}

impl Parser {
    fn accept(&mut self, event: Event, builtins: &mut Builtins) -> Result<(), String> {
        match event {
            Event::Start(element) => return self.open(&element),
            Event::End(_) => return self.close(builtins),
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

    fn open(&mut self, element: &BytesStart) -> Result<(), String> {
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
                self.key = Key {
                    declaring_type: attribute("DeclaringType")?,
                    method: attribute("MethodName")?,
                    parameters: Vec::new(),
                };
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

    fn close(&mut self, builtins: &mut Builtins) -> Result<(), String> {
        let path: Vec<&str> = self.path.iter().map(String::as_str).collect();
        let text = self.text.trim().to_owned();
        match path[..] {
            [_, "Functions", _, "MethodParameters", _] => self.key.parameters.push(text),
            [_, "Functions", _, "IntrinsicFunction", "Name"] if !text.is_empty() => self.native = Some(text),
            [_, "Functions", _] => {
                let native = self
                    .native
                    .take()
                    .ok_or_else(|| format!("the mapping of '{}' needs <IntrinsicFunction><Name>", self.key.method))?;
                builtins.functions.insert(std::mem::take(&mut self.key), native);
            }
            _ => {}
        }
        self.path.pop();
        Ok(())
    }
}
