//! The interpreter's memory. An address is an allocation's number in the high half and an offset in the low half.

use crate::ir::{Module, Op, eval};
use crate::types::Ty;
use rustc_hash::FxHashMap;

const MAX_BYTES: u64 = 64 << 20;

#[derive(Default)]
struct Allocation {
    bytes: Vec<u8>,
    /// The constant that it stands for, which makes it read-only. Type and method ids are empty allocations.
    constant: Option<Op>,
}

#[derive(Default)]
pub struct Memory {
    allocations: Vec<Allocation>,
    linked: FxHashMap<Op, u64>,
    used: u64,
}

impl Memory {
    pub(super) fn allocate(&mut self, size: u64) -> Option<u64> {
        self.used = self.used.checked_add(size).filter(|&used| used <= MAX_BYTES)?;
        self.allocations.push(Allocation { bytes: vec![0; size as usize], constant: None });
        Some((self.allocations.len() as u64) << 32)
    }

    pub(super) fn free(&mut self, address: u64) {
        let number = (address >> 32) as usize;
        self.used -= std::mem::take(&mut self.allocations[number - 1].bytes).len() as u64;
        if number == self.allocations.len() {
            self.allocations.pop();
        }
    }

    fn allocation(&self, address: u64) -> Option<&Allocation> {
        self.allocations.get(((address >> 32) as usize).checked_sub(1)?)
    }

    pub fn read(&self, address: u64, size: u64) -> Option<&[u8]> {
        self.allocation(address)?.bytes.get(address as u32 as usize..)?.get(..size as usize)
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.read(address, 8).map(|bytes| eval::from_bytes(Ty::U64, bytes))
    }

    pub(super) fn write(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        self.allocation(address).filter(|allocation| allocation.constant.is_none())?;
        let allocation = &mut self.allocations[(address >> 32) as usize - 1];
        allocation.bytes.get_mut(address as u32 as usize..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(())
    }

    /// The word that stands for a global's address, a type id or a method id.
    pub(super) fn link(&mut self, module: &Module, constant: &Op) -> Option<u64> {
        if let Some(&known) = self.linked.get(constant) {
            return Some(known);
        }
        let address = match *constant {
            Op::Global(id) => {
                let global = module.global(id);
                let address = self.allocate(global.bytes.len() as u64)?;
                self.write(address, &global.bytes)?;
                for (&offset, link) in &global.links {
                    let word = self.link(module, link)?;
                    self.write(address + u64::from(offset), &word.to_le_bytes())?;
                }
                address
            }
            Op::TypeId(_) | Op::MethodId(..) => self.allocate(0)?,
            _ => return None,
        };
        self.allocations[(address >> 32) as usize - 1].constant = Some(constant.clone());
        self.linked.insert(constant.clone(), address);
        Some(address)
    }

    /// The constant that a word stands for.
    pub fn unlink(&self, word: u64) -> Option<Op> {
        self.allocation(word).filter(|_| word as u32 == 0)?.constant.clone()
    }

    pub fn class_at(&self, object: u64) -> Option<Ty> {
        match self.unlink(self.word(object)?)? {
            Op::TypeId(class) => Some(class),
            _ => None,
        }
    }

    /// How many words anywhere look like this address.
    pub fn count_references(&self, address: u64) -> usize {
        let words = self.allocations.iter().flat_map(|allocation| allocation.bytes.as_chunks().0);
        words.filter(|&&word| u64::from_le_bytes(word) == address).count()
    }
}
