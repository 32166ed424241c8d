//! Records and other results as people read them.

pub mod table;
