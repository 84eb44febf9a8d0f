//! The runtime libraries that can launch our kernels, and what sets them apart.

use crate::diag::Problem;
use crate::ir::HostTraits;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Host {
    #[default]
    Open,
    /// Hybridizer's own.
    Upstream,
}

impl Host {
    /// The ABI can be Hybridizer's while the program is compiled against our `library`.
    pub fn traits(self, library: Host) -> HostTraits {
        let is_ours = self == Host::Open;
        HostTraits {
            sends_statics: is_ours,
            sends_empty_as_null: !is_ours,
            inspects_arguments: is_ours,
            uploads_what_is_read: is_ours,
            formats_text: is_ours,
            inherits_entry_points: !is_ours,
            atomic_apply_gives_new: library == Host::Upstream,
            blame: if is_ours { |problem| problem } else { blame_upstream },
        }
    }
}

/// `problem`'s reason starts with a verb, and says what Hybridizer's runtime does.
pub(super) fn blame_upstream(Problem { code, message }: Problem) -> Problem {
    let first = message.advice.as_ref().map(|advice| format!("{advice}, or ")).unwrap_or_default();
    let (reason, advice) =
        (format!("Hybridizer's runtime {}", message.reason), first + "use the OpenHybridizer runtime");
    Problem::new(code, reason, Some(advice))
}
