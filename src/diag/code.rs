//! The diagnostic codes. Their numbers are public: never reuse one.

const MANUAL: &str = include_str!("../../docs/diagnostics.md");
const FIRST_WARNING: u16 = 900;

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code { $($name = $number,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$name,)*];
        }
    };
}

codes! {
    Bug = 0,
    Unreadable = 1,
    NotAnAssembly = 2,
    Damaged = 3,
    MissingReference = 4,
    InvalidIl = 5,
    BadBuiltins = 6,
    UnknownFlavor = 7,
    Unwritable = 8,
    Limit = 9,
    HostOnly = 101,
    NoBody = 102,
    UnsupportedType = 104,
    UnsupportedOperation = 105,
    DynamicText = 106,
    StaticState = 107,
    BadEntryPoint = 201,
    CannotCross = 202,
    ParallelLoop = 203,
    SharedMemory = 204,
    BadIntrinsic = 205,
    UpstreamLimit = 206,
    NoEntryPoint = 901,
    BadPdb = 902,
    DebugBuild = 903,
    DivergentBarrier = 904,
    ReadsOut = 905,
    WritesIn = 906,
    RefusedClass = 907,
    UpstreamDefect = 908,
    FieldOrder = 909,
    MissingHeader = 910,
    PollsHost = 911,
    ReferenceOverrun = 912,
    UnmatchedMapping = 914,
    EarlyStaticConstructor = 917,
    UncheckedOperator = 926,
    SerialLoop = 929,
    SequentialLoop = 940,
    ScatteredUpdates = 941,
    DefaultGrid = 943,
    HiddenTarget = 950,
    RunsOnOneThread = 951,
    CannotComeBack = 952,
    RunsOnce = 957,
    RacingUpdate = 960,
    BusyLock = 961,
    LimitedThreads = 962,
    LostFields = 971,
    UncheckedHandler = 972,
    SharedRandom = 974,
}

impl Code {
    pub fn is_error(self) -> bool {
        (self as u16) < FIRST_WARNING
    }

    /// Reads `HYB0101`, in any case, or just the number.
    pub fn parse(text: &str) -> Option<Code> {
        let number: u16 = text.to_ascii_uppercase().trim_start_matches("HYB").parse().ok()?;
        Code::ALL.iter().copied().find(|&code| code as u16 == number)
    }

    /// The code's entry in the manual.
    pub fn explanation(self) -> Option<&'static str> {
        let entry = &MANUAL[MANUAL.find(&format!("### {self}"))? + "### ".len()..];
        Some(entry[..entry.find("\n##").unwrap_or(entry.len())].trim_end())
    }
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "HYB{:04}", *self as u16)
    }
}
