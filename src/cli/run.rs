pub fn run(flags: super::flags::Flags) -> anyhow::Result<()> {
    let empty = || std::sync::Arc::new(crate::metrics::Snapshot::new(std::time::SystemTime::now()));
    crate::export::serve(&flags.config()?, empty, || None)
}
