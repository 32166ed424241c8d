//! Discovery tables made from the layout in the kernel's `uncore_discovery.h`.

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::{Scratch, refusal, stdout};

const MSR: u64 = 0;
const MMIO: u64 = 1 << 62;
const PCI: u64 = 2 << 62;

/// A unit's entry, with four counters of 48 bits.
fn unit(access: u64, control: u64, offsets: [u64; 2], type_id: u64, box_id: u64) -> [u64; 3] {
    [access | offsets[1] << 24 | 48 << 16 | offsets[0] << 8 | 4, control, box_id << 16 | type_id]
}

/// A table whose entries are `stride` words apart.
fn table(stride: u64, units: &[[u64; 3]]) -> Vec<u8> {
    let global = [(units.len() as u64) << 16 | stride << 8, 0x2ff0, 0];
    let mut bytes = Vec::new();
    for entry in [&[global], units].concat() {
        let mut words = entry.to_vec();
        words.resize(stride as usize, 0);
        for word in words {
            bytes.extend(word.to_le_bytes());
        }
    }
    bytes
}

/// A table with units of every access method, and with the blank entries that real ones have.
pub fn xeon(stride: u64) -> Vec<u8> {
    let units = [
        unit(MSR, 0x2010, [2, 8], 0, 1),
        [0; 3],
        unit(MSR, 0x2000, [2, 8], 0, 0),
        [u64::MAX; 3],
        unit(MSR, 0, [2, 8], 0, 2),
        unit(MSR, 0x2fc0, [2, 8], 4, 0),
        unit(MMIO, 0xc8aa_2800, [0x40, 8], 6, 0),
        unit(MMIO, 0xc8aa_a800, [0x40, 8], 6, 3),
        unit(PCI, 1 << 28 | 0x7e << 20 | (2 << 3 | 1) << 12 | 0x318, [0x38, 8], 8, 1),
        unit(MMIO, 0x20_8000_0000, [0x40, 8], 14, 0),
        unit(MMIO, 0x20_8000_8000, [0x40, 8], 14, 1),
        unit(MSR, 0x3800, [2, 8], 99, 0),
    ];
    table(stride, &units)
}

/// A sysfs tree with the uncore PMUs of a Xeon.
struct Sysfs {
    files: Scratch,
}

impl Sysfs {
    fn new() -> Sysfs {
        let sysfs = Sysfs { files: Scratch::new() };
        for (pmu, alias) in [
            ("uncore_cha_0", "uncore_type_0_0"),
            ("uncore_cha_1", "uncore_type_0_1"),
            ("uncore_pcu", "uncore_type_4"),
            ("uncore_imc_0", "uncore_type_6_0"),
        ] {
            sysfs
                .files
                .write(&format!("bus/event_source/devices/{pmu}/alias"), format!("{alias}\n"));
        }
        for pmu in ["uncore_type_14_0", "uncore_type_14_1", "uncore_type_99", "uncore_upi_1"] {
            sysfs.files.write(&format!("bus/event_source/devices/{pmu}/type"), "20\n");
        }
        sysfs
    }

    /// An Intel 09a7 device. `dwords` are offsets and values in its config space.
    fn add_device(&self, address: &str, config_bytes: usize, dwords: &[(usize, u32)]) {
        let mut config = vec![0; 4096];
        for &(at, value) in dwords {
            config[at..at + 4].copy_from_slice(&value.to_le_bytes());
        }
        self.files.write(&format!("bus/pci/devices/{address}/vendor"), "0x8086\n");
        self.files.write(&format!("bus/pci/devices/{address}/device"), "0x09a7\n");
        self.files.write(&format!("bus/pci/devices/{address}/config"), &config[..config_bytes]);
    }

    fn args<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["discovery", "--path.sysfs", self.files.root()], more].concat()
    }
}

/// Another capability, a vendor-specific one of another kind, then the table's, which names BAR 2.
const CAPABILITIES: &[(usize, u32)] = &[
    (0x100, 0x140 << 20 | 0x01),
    (0x140, 0x180 << 20 | 0x23),
    (0x148, 2),
    (0x180, 0x23),
    (0x188, 0x0400_0001),
    (0x18c, 2),
];

#[test]
fn each_dies_table_is_read_from_its_pci_device() {
    let sysfs = Sysfs::new();
    sysfs.add_device("0000:00:03.0", 4096, &[(0x100, 0x100 << 20 | 0x0b)]);
    sysfs.add_device("0000:6a:03.1", 4096, CAPABILITIES);
    sysfs.files.write("bus/pci/devices/0000:6a:03.1/resource2", xeon(4));
    sysfs.add_device("0000:e7:03.1", 4096, CAPABILITIES);
    let second = table(3, &[unit(MMIO, 0xfbaa_2800, [0x40, 8], 6, 0)]);
    sysfs.files.write("bus/pci/devices/0000:e7:03.1/resource2", second);
    expect![[r#"
        0000:6a:03.1: global control at MSR 0x2ff0
        TYPE    BOX  ACCESS  BOX CONTROL         CONTROL 0           COUNTER 0           COUNTERS  BITS  PMU
        0 cha   0    MSR     0x2000              0x2002              0x2008              4         48    uncore_cha_0
        0 cha   1    MSR     0x2010              0x2012              0x2018              4         48    uncore_cha_1
        4 pcu   0    MSR     0x2fc0              0x2fc2              0x2fc8              4         48    uncore_pcu
        6 imc   0    MMIO    0xc8aa2800          0xc8aa2840          0xc8aa2808          4         48    uncore_imc_0
        6 imc   3    MMIO    0xc8aaa800          0xc8aaa840          0xc8aaa808          4         48    uncore_imc_3 (not on this machine)
        8 upi   1    PCI     0001:7e:02.1+0x318  0001:7e:02.1+0x350  0001:7e:02.1+0x320  4         48    uncore_upi_1
        14 hbm  0    MMIO    0x2080000000        0x2080000040        0x2080000008        4         48    uncore_type_14_0
        14 hbm  1    MMIO    0x2080008000        0x2080008040        0x2080008008        4         48    uncore_type_14_1
        99      0    MSR     0x3800              0x3802              0x3808              4         48    uncore_type_99

        0000:e7:03.1: global control at MSR 0x2ff0
        TYPE   BOX  ACCESS  BOX CONTROL  CONTROL 0   COUNTER 0   COUNTERS  BITS  PMU
        6 imc  0    MMIO    0xfbaa2800   0xfbaa2840  0xfbaa2808  4         48    uncore_imc_0
    "#]].assert_eq(&stdout(&sysfs.args(&[])));
}

#[test]
fn a_saved_table_decodes_the_same_at_any_stride_and_with_any_tail() {
    let sysfs = Sysfs::new();
    let decode =
        |bytes: &[u8]| stdout(&sysfs.args(&["--json", "--table", &sysfs.files.write("t", bytes)]));
    let lines = decode(&xeon(3));
    assert_eq!(lines, decode(&[xeon(255), vec![0xa5; 4 << 20]].concat()));
    let rows: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows.len(), 9);
    let upi = json!({
        "table": sysfs.files.path("t"), "type_id": 8, "type_name": "upi", "box_id": 1,
        "access": "PCI", "box_control": "0001:7e:02.1+0x318", "event_control": "0001:7e:02.1+0x350",
        "counter": "0001:7e:02.1+0x320", "counters": 4, "counter_bits": 48,
        "pmu": "uncore_upi_1", "pmu_present": true,
    });
    assert_eq!(rows[5], upi);
}

#[test]
fn a_truncated_or_corrupt_table_is_refused() {
    let sysfs = Sysfs::new();
    let cha = unit(MSR, 0x2000, [2, 8], 0, 0);
    for (bytes, cause) in [
        (Vec::new(), "truncated: it has 0 of 24 bytes"),
        (xeon(3)[..304].to_vec(), "truncated: it has 304 of 312 bytes"),
        (vec![0; 4096], "global entry is blank"),
        (vec![0xff; 4096], "global entry is blank"),
        (table(2, &[cha, cha]), "stride 2"),
        (table(3, &[[0; 3]]), "lists no unit"),
        (
            table(3, &[cha, unit(3 << 62, 1, [2, 8], 0, 1)]),
            "at byte 48: there is no access method 3",
        ),
        (table(3, &[[cha[0] | 0x80 << 16, 1, 0]]), "no counter has 176 bits"),
    ] {
        let path = sysfs.files.write("table", bytes);
        let message = refusal(&sysfs.args(&["--table", &path]));
        assert!(message.contains(&path) && message.contains(cause), "{message}");
    }
    assert!(refusal(&sysfs.args(&["--table", "/dev/zero"])).contains("blank"));
}

#[test]
fn a_device_that_cannot_be_read_says_why() {
    let sysfs = Sysfs::new();
    let says = |cause| {
        let message = refusal(&sysfs.args(&[]));
        assert!(message.contains(cause), "{message}");
    };
    says("no PCI device offers");
    sysfs.add_device("0000:6a:03.1", 64, CAPABILITIES);
    says("run as root");
    sysfs.add_device("0000:6a:03.1", 4096, &[CAPABILITIES, &[(0x18c, 0x1002)]].concat());
    says("capability at 0x180 is corrupt");
    sysfs.add_device("0000:6a:03.1", 4096, CAPABILITIES);
    says("cannot map");
    sysfs.files.write("bus/pci/devices/0000:6a:03.1/resource2", &xeon(3)[..100]);
    says("truncated");
}
