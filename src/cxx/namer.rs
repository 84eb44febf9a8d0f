//! The one place where identifiers are made: the author's name if C++ allows it, else the nearest free one.

use crate::intrinsics::Support;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;

const MAX_LENGTH: usize = 80;

/// Keywords, the macros in lower case or of few letters that common toolchains define, and names that we use ourselves.
const RESERVED: &str = "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class \
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default \
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long \
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile \
    wchar_t while xor xor_eq \
    alloca assert assert_perror be16toh be32toh be64toh cdecl errno far htobe16 htobe32 htobe64 htole16 htole32 htole64 \
    hyper i386 interface issubnormal le16toh le32toh le64toh linux major makedev math_errhandling minor near offsetof \
    pascal sa_handler sa_sigaction sched_priority setjmp si_addr si_pid si_status si_uid si_value sigmask small stderr \
    stdin stdout strdupa strndupa unix va_arg va_copy va_end va_start IN ctlFirst ctlLast pshHelp \
    app arguments ctx dim3 hyb launch launch_bytes launch_info services std";

/// `windows.h` defines each of these with a number after it, as in `rad1`.
const DIALOG_CONTROLS: [&str; 13] =
    ["chx", "cmb", "ctl", "edt", "frm", "grp", "ico", "lst", "psh", "rad", "rct", "scr", "stc"];

pub struct Namer<'a> {
    support: &'a Support,
    reserved: FxHashSet<String>,
    /// For each name at namespace scope, the last suffix that was tried with it.
    taken: FxHashMap<String, u32>,
}

impl<'a> Namer<'a> {
    pub fn new(support: &'a Support) -> Namer<'a> {
        Namer {
            support,
            reserved: RESERVED.split_whitespace().map(String::from).collect(),
            taken: FxHashMap::default(),
        }
    }

    /// Keeps us from hiding a native name that the program uses.
    pub fn reserve(&mut self, code: &str) {
        self.reserved.extend(crate::intrinsics::identifiers(code).map(String::from));
    }

    /// A valid identifier that is no keyword and no macro.
    pub fn sanitize(&self, wanted: &str) -> String {
        let mut name = String::new();
        for c in wanted.chars().take(MAX_LENGTH) {
            match c {
                _ if c.is_ascii_alphanumeric() => name.push(c),
                _ if !c.is_ascii() => _ = write!(name, "u{:04X}", u32::from(c)),
                // A leading or doubled underscore belongs to the C++ implementation.
                _ if name.is_empty() || name.ends_with('_') => {}
                _ => name.push('_'),
            }
        }
        name.truncate(name.trim_end_matches('_').len());
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert(0, 'v');
        }
        // Headers define thousands of macros, all in one of these styles.
        let capitals = name.split('_').next().is_some_and(|head| head.bytes().all(|c| !c.is_ascii_lowercase()));
        let looks_like_macro = capitals
            && (name.len() > 2 && !name.contains(|c: char| c.is_ascii_lowercase()) || name.contains('_'))
            || ["cuda", "PRI", "SCN", "SNAN"].iter().any(|prefix| name.starts_with(prefix));
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_dialog_control = stem.len() < name.len() && DIALOG_CONTROLS.contains(&stem);
        if looks_like_macro || is_dialog_control || self.reserved.contains(&name) || self.support.defines(&name) {
            name.push('_');
        }
        name
    }

    /// A new name at namespace scope.
    pub fn global(&mut self, wanted: &str) -> String {
        let base = self.sanitize(wanted);
        let mut name = base.clone();
        while self.taken.contains_key(&name) {
            let number = *self.taken.entry(base.clone()).and_modify(|last| *last += 1).or_insert(2);
            name = self.numbered(&base, number);
        }
        self.taken.insert(name.clone(), 1);
        name
    }

    fn numbered(&self, base: &str, number: u32) -> String {
        let stem = base.trim_end_matches('_');
        self.sanitize(&format!("{}_{number}", &stem[..stem.len().min(MAX_LENGTH - 12)]))
    }

    /// A name for a local or a field that hides nothing. The search for a suffix starts at `first`.
    pub fn local(&self, wanted: &str, first: u32, is_taken: impl Fn(&str) -> bool) -> String {
        let base = self.sanitize(wanted);
        let mut candidates =
            [base.clone()].into_iter().chain((first.max(2)..).map(|number| self.numbered(&base, number)));
        candidates.find(|name| !is_taken(name) && !self.taken.contains_key(name)).expect("the numbers do not run out")
    }
}

/// Text inside a C++ string literal. Only printable ASCII stands as it is, so nothing can end the literal or the line.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => escaped.extend(['\\', char::from(byte)]),
            b'?' if escaped.ends_with('?') => escaped += "\\?",
            b' '..=b'~' => escaped.push(char::from(byte)),
            _ => _ = write!(escaped, "\\{byte:03o}"),
        }
    }
    escaped
}

/// Text for a `//` comment. A backslash at its end would join the next line to it, and so would `??/`.
pub fn comment(text: &str) -> String {
    let is_safe = |c: char| c.is_ascii_graphic() && c != '\\' || c == ' ';
    text.trim_end().chars().take(100).map(|c| if is_safe(c) { c } else { '.' }).collect::<String>().replace("??", "? ?")
}
