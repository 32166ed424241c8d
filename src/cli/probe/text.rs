//! The report as an administrator reads it.

use super::report::{Machine, Measurement, Report};
use crate::hardware::catalog::GENERIC;
use crate::hardware::host::inventory::Inventory;
use crate::model::cpu_list::CpuList;
use crate::reports::table;
use crate::sources::amd_gpu;

impl Report {
    pub fn text(&self) -> String {
        let cpu = &self.cpu.identity;
        let identity = format!(
            "{} family {:#x}, model {:#x}, stepping {}",
            cpu.vendor, cpu.family, cpu.model, cpu.stepping
        );
        let profile = match self.profile.as_str() {
            GENERIC => {
                format!("{GENERIC} (no profile knows this CPU: only the kernel's own events)")
            }
            name => format!("{name} ({})", self.profile_title),
        };
        let mut facts = vec![
            (
                "Simulated",
                if self.simulated { "yes: nothing below is real hardware" } else { "" }.to_owned(),
            ),
            ("CPU", cpu.brand.clone()),
            ("Model", identity),
            ("ISA level", self.cpu.isa_level.unwrap_or_default().to_owned()),
            ("Counters", inventory(&self.counters)),
            ("Profile", profile),
        ];
        facts.extend(self.machine.iter().flat_map(Machine::facts));
        let lines = facts.iter().filter(|(_, fact)| !fact.is_empty());
        let lines: Vec<String> =
            lines.map(|(label, fact)| format!("{label:<11}{}", table::printable(fact))).collect();
        let sections = self.machine.iter().flat_map(Machine::sections);
        [lines.join("\n")].into_iter().chain(sections).collect::<Vec<_>>().join("\n\n")
    }
}

fn inventory(counters: &Inventory) -> String {
    let controllers = counters.memory_controllers.zip(counters.counters_per_memory_controller);
    let parts = [
        counters.core.map(|count| format!("{count} core")),
        counters.fixed.map(|count| format!("{count} fixed")),
        counters.fabric.map(|count| format!("{count} fabric")),
        controllers.map(|(controllers, each)| format!("{controllers}×{each} memory-controller")),
    ];
    let known: Vec<String> = parts.into_iter().flatten().collect();
    if known.is_empty() { "none listed by CPUID".to_owned() } else { known.join(", ") }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Machine {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let topology = &self.topology;
        let sizes = [
            (topology.sockets, "socket"),
            (topology.l3_caches, "L3 cache"),
            (topology.cores, "core"),
            (topology.cpus, "CPU"),
        ];
        let pmus = self.pmu_kinds.iter().map(|(kind, count)| match count {
            1 => kind.clone(),
            _ => format!("{kind} ×{count}"),
        });
        let mut needs = format!(
            "{} for counters (a limit of {}), {} series",
            counted(self.descriptors, "descriptor"),
            self.descriptor_limit_needed,
            self.series
        );
        if self.ring_buffer_bytes > 0 {
            needs += &format!(
                " plus the workloads', {} KiB of ring buffers",
                self.ring_buffer_bytes >> 10
            );
        }
        let mut facts = vec![
            ("Topology", sizes.map(|(count, noun)| counted(count, noun)).join(", ")),
            ("Isolated", topology.isolated.iter().copied().collect::<CpuList>().to_string()),
            (
                "Watchdog",
                if self.nmi_watchdog { "on: it holds one core counter" } else { "" }.to_owned(),
            ),
            ("PMUs", pmus.collect::<Vec<_>>().join(", ")),
            ("Needs", needs),
            (
                "Untried",
                if self.tried { "" } else { "planned from a capture: no counter was opened" }
                    .to_owned(),
            ),
        ];
        facts.extend(self.problems.iter().map(|problem| ("Problem", problem.clone())));
        facts
    }

    fn sections(&self) -> Vec<String> {
        // Remedies are long and often shared, so they are numbered notes below the table.
        let mut remedies: Vec<&str> = Vec::new();
        let mut rows = Vec::new();
        for Measurement { name, source, reason, sockets, multiplexed, detail, remedy } in
            &self.measurements
        {
            let mut notes: Vec<String> = detail.iter().cloned().collect();
            notes.extend(multiplexed.then(|| "multiplexed".to_owned()));
            if sockets.len() < self.topology.sockets {
                notes.push(format!("(socket {})", sockets.iter().copied().collect::<CpuList>()));
            }
            if let Some(remedy) = remedy {
                let index =
                    remedies.iter().position(|known| known == remedy).unwrap_or(remedies.len());
                remedies.extend((index == remedies.len()).then_some(remedy.as_str()));
                notes.push(format!("[{}]", index + 1));
            }
            rows.push(vec![name.clone(), (*reason).to_owned(), source.clone(), notes.join(" ")]);
        }
        let mut sections = vec![table::render(&["MEASUREMENT", "STATUS", "SOURCE", "NOTE"], rows)];
        let numbered = remedies
            .iter()
            .zip(1..)
            .map(|(remedy, number)| format!("[{number}] {}", table::printable(remedy)));
        sections.extend((!remedies.is_empty()).then(|| numbered.collect::<Vec<_>>().join("\n")));
        if !self.gpus.is_empty() {
            sections.push(table::render(
                amd_gpu::Description::HEADER,
                self.gpus.iter().map(amd_gpu::Description::row),
            ));
        }
        sections
    }
}
