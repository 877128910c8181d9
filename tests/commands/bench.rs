//! End-to-end tests of `gptx bench field`, `gptx bench all` and `gptx devices`.

use crate::common::*;
use serde_json::{Value, json};
use std::fs;

#[test]
fn each_field_operation_and_form_has_a_row() {
    for backend in ["cpu", "emu"] {
        let report =
            crate::common::json(&mut gptx(&format!("bench field --dimension 3 --iterations 2 --backend {backend}")), 0);
        let rows = report["rows"].as_array().unwrap();
        assert_eq!([&rows[0]["form"], &rows[23]["field"], &rows[23]["op"]], ["limb", "bn254", "exp"]);
        let operations = |row: &Value| row["ops_per_second"].as_f64().unwrap() * row["seconds"].as_f64().unwrap();
        assert!(rows.len() == 24 && rows.iter().all(|row| operations(row).round() == 18.0));
    }
    let text = output(&mut gptx("bench field --field Goldilocks --op MUL --dimension 2,4 --backend cpu"), 0);
    let words = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!((&words[1][..], &words[4][..4]), (&["limb", "plain", "montgomery"][..], &["4", "x", "4", "2048"][..]));
}

#[test]
fn a_wrong_product_is_not_timed() {
    let text = include_str!("../../ptx/bn254/bn254_mul.ptx").replace("shifted, m, 4", "shifted, m, 5");
    let arguments = "bench field --field bn254 --op mul --quick --replace bn254_mul=mine.ptx -o";
    with("mine.ptx", text, arguments, |command| refuses(command, 1, "WRONG RESULT from field-bn254-mul"));
}

#[test]
fn a_bad_option_is_refused_with_its_cause_or_the_choices() {
    for (arguments, cause) in [
        ("field --field bls", "goldilocks, bn254"),
        ("field --op sqrt", "add, sub, mul, div, inv, exp"),
        ("field --backend tpu", "auto, cuda, emu, cpu"),
        ("field --emu-profile v100", "h100, a100, rtx4070ti"),
        ("field --dimension 16385", "from 1 to 16384"),
        ("field --iterations -1", "from 1 to 1048576"),
        ("ntt --op mul", "go with field"),
        ("field --hash rpo", "goes with hash"),
        ("field --compare old.json", "go with all"),
        ("all --backend emu --devices 2", "measures one device"),
        ("all --compare Cargo.toml", "is not the JSON of `gptx bench all`"),
        ("all --report docs", "not a folder"),
        ("all --report no/where", "cannot write no/where.md: its folder does not exist"),
        ("field --backend cpu --device-ids 7", "there is no device 7: the cpu back end has 1"),
    ] {
        refuses(&mut gptx(&format!("bench {arguments}")), 2, cause);
    }
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_a_report_is_written_and_then_compared_with() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    let text = output(gptx("bench all --quick --backend emu --report").arg("my run").current_dir(&folder), 0);
    assert!(
        text == read("my run.md")
            && text.contains("| bn254 inv, montgomery |")
            && text.contains("](my%20run-forms.svg)")
    );
    assert!(read("my run-forms.svg").contains("goldilocks mul, limb") && read("my run-sizes.svg").starts_with("<svg"));

    // Give every old figure a range so wide that it cannot count as moved. Then make only the last one very slow.
    let mut old: Value = serde_json::from_str(&read("my run.json")).unwrap();
    for row in old["rows"].as_array_mut().unwrap() {
        (row["fastest_seconds"], row["slowest_seconds"]) = (json!(1e-15), json!(1e9));
    }
    let last = old["rows"].as_array_mut().unwrap().last_mut().unwrap();
    (last["rate"], last["fastest_seconds"]) = (json!(1e-3), last["seconds"].clone());
    old["device"] = json!("<b>|*card*");
    fs::write(folder.path().join("old.json"), old.to_string()).unwrap();
    let changes = output(gptx("bench all --quick --backend cpu --compare old.json").current_dir(&folder), 0);
    assert!(
        changes.contains(r"from \<b\>\|\*card\* has too, 1 moved")
            && changes.contains("| bn254 exp, montgomery | 0.00 |"),
        "{changes}"
    );
    assert!(read("gptx-bench.md").contains(&changes));
}

#[test]
fn the_emulated_cards_and_the_cpu_are_listed_with_options_that_work() {
    let list = crate::common::json(gptx("devices --shared-limit 100K").env("CUDA_VISIBLE_DEVICES", ""), 0);
    let devices = list["devices"].as_array().unwrap();
    assert_eq!((devices.len(), list["unusable"].as_array().unwrap().len()), (6, 1));
    assert_eq!(
        [&devices[0]["shared_bytes"], &devices[0]["ntt1024"]],
        [&json!(102_400), &json!("ntt1024-tuned-compact")]
    );
    for device in devices {
        tester(&format!("1 1 {}", device["options"].as_str().unwrap())).assert().success();
    }
}
