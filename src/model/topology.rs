//! Where a logical CPU is in its machine.

/// One logical CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub id: u32,
    pub socket: u32,
    /// The first of its SMT siblings.
    pub core: u32,
    /// The kernel's id of its L3, else the first CPU that shares it, else its socket.
    pub l3: u32,
}
