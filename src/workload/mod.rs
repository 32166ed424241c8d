#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Follow {
    Slurm,
    Kubernetes,
    Containers,
    Systemd,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub kinds: Vec<Follow>,
}
