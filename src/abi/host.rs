//! The runtime libraries that can launch our kernels, and what sets them apart.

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
        }
    }
}
