pub mod event;
pub mod measurement;
pub mod profile;
