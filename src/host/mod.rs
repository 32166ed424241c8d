pub mod cpu_list;
pub mod cpuid;
pub mod files;
