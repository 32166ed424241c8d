pub fn run(flags: super::flags::Flags) -> anyhow::Result<()> {
    let config = flags.config()?;
    super::logging::start(&config.log);
    let empty = || std::sync::Arc::new(crate::metrics::Snapshot::new(std::time::SystemTime::now()));
    crate::export::serve(&config, empty, || None)
}
