//! `gptx ntt`, `gptx lde` and their benchmarks, against winter-math.

use crate::common::*;
use std::fs;
use winter_math::fft;
use winter_math::fields::f64::BaseElement;

const P: u64 = 0xFFFF_FFFF_0000_0001;

fn words(count: usize) -> Vec<u64> {
    (1..=count as u64).map(|index| index.wrapping_mul(0x9E37_79B9_7F4A_7C15) % P).collect()
}

fn bin(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn dec(words: &[u64]) -> String {
    words.iter().map(|word| format!("{word}\n")).collect()
}

fn evaluated(coefficients: &[u64], coset: u64, blowup: usize) -> Vec<u64> {
    let x = Vec::from_iter(coefficients.iter().copied().map(BaseElement::new));
    let values = fft::evaluate_poly_with_offset(&x, &fft::get_twiddles(x.len()), BaseElement::new(coset), blowup);
    values.iter().map(BaseElement::as_int).collect()
}

fn reversed(words: &[u64]) -> Vec<u64> {
    (0..words.len()).map(|index| words[fft::permute_index(words.len(), index)]).collect()
}

#[test]
fn ntt_takes_each_direction_order_and_root() {
    let (x, y) = (words(64), evaluated(&words(64), 7, 1));
    let negated = Vec::from_iter((0..64).map(|k| evaluated(&x, 1, 1)[(64 - k) % 64]));
    for (arguments, input, expected) in [
        ("", &x, &evaluated(&x, 1, 1)),
        ("--coset 7 --backend emu", &x, &y),
        ("--coset 0x7 --order NR", &x, &reversed(&y)),
        ("--coset 7 --order rn --root Winterfell", &reversed(&x), &y),
        ("--coset 7 --order rn --inverse", &reversed(&y), &x),
        ("--coset 7 --order nr --inverse --root 8", &y, &reversed(&x)),
        // 8 has the order 64, so -2^93 is 1 / 8.
        ("--root 0xDFFFFFFF20000001", &x, &negated),
        ("--log-n 0 --coset -1", &x, &x),
    ] {
        let printed = output(gptx(&format!("ntt - {arguments}")).write_stdin(dec(input)), 0);
        assert_eq!(printed, dec(expected), "{arguments}");
    }
}

/// The row-major matrix that has these two columns.
fn side_by_side(left: &[u64], right: &[u64]) -> Vec<u64> {
    left.iter().zip(right).flat_map(|(&left, &right)| [left, right]).collect()
}

#[test]
fn ntt_takes_the_columns_of_a_matrix_and_lde_gives_bit_reversed_rows() {
    let all = words(32);
    let (left, right) = all.split_at(16);
    let of = |column: &dyn Fn(&[u64]) -> Vec<u64>| side_by_side(&column(left), &column(right));
    let (coefficients, values) = (of(&|x| x.to_vec()), of(&|x| evaluated(x, 1, 1)));
    for (arguments, input, expected) in [
        ("ntt", &coefficients, &values),
        ("ntt --inverse", &values, &coefficients),
        ("ntt --coset 7 --order nr", &coefficients, &of(&|x| reversed(&evaluated(x, 7, 1)))),
        ("lde --blowup 4 --order NR", &values, &of(&|x| reversed(&evaluated(x, 7, 4)))),
    ] {
        for backend in ["cpu", "emu"] {
            let mut command = gptx(&format!("{arguments} - --columns 2 --format bin --backend {backend}"));
            command.write_stdin(bin(input)).assert().success().stdout(bin(expected));
        }
    }
    for (arguments, cause) in [
        ("ntt - --columns 3", "has 32 elements, which are not whole rows of 3"),
        ("ntt - --columns 2 --log-n 4", "cannot be used with"),
        ("ntt - --columns 2 --backend emu --devices 2", "works on one device"),
        ("lde - --blowup 2 --order rn", "nn, nr"),
    ] {
        refuses(gptx(arguments).write_stdin(dec(&all)), 2, cause);
    }
}

#[test]
fn the_format_follows_the_flag_or_else_each_file() {
    let (folder, x) = (tempfile::tempdir().unwrap(), words(4));
    let y = evaluated(&x, 1, 1);
    let hex = format!("{:016X} {:016X} {:016X} {:016X}\n", y[0], y[1], y[2], y[3]);
    fs::write(folder.path().join("x.bin"), bin(&x)).unwrap();
    gptx("ntt x.bin").current_dir(&folder).assert().stdout(bin(&y));
    gptx("ntt - --format bin").write_stdin(bin(&x)).assert().stdout(bin(&y));
    for (file, expected) in [("y.hex", hex.into_bytes()), ("y.txt", dec(&y).into_bytes()), ("x.bin", bin(&y))] {
        let report = json(gptx("ntt x.bin -o").arg(file).current_dir(&folder), 0);
        assert_eq!((fs::read(folder.path().join(file)).unwrap(), &report["log_n"]), (expected, &2.into()));
    }
}

#[test]
fn a_long_file_streams_and_a_batch_need_not_divide_among_the_devices() {
    let folder = tempfile::tempdir().unwrap();
    let long = (9 << 12, "--backend cpu".to_owned());
    let shared =
        [(1, 4), (5, 2), (7, 3), (9, 4)].map(|(count, devices)| (count, format!("--backend emu --devices {devices}")));
    for (count, arguments) in shared.into_iter().chain([long]) {
        let x = words(count << 8);
        fs::write(folder.path().join("x.bin"), bin(&x)).unwrap();
        output(gptx(&format!("ntt x.bin --log-n 8 -o y.bin {arguments}")).current_dir(&folder), 0);
        let expected = Vec::from_iter(x.chunks(256).flat_map(|x| evaluated(x, 1, 1)));
        assert!(fs::read(folder.path().join("y.bin")).unwrap() == bin(&expected), "{arguments}");
    }
}

#[test]
fn lde_takes_a_matrix_in_each_form() {
    let folder = tempfile::tempdir().unwrap();
    let by_columns = |coset, blowup| Vec::from_iter(words(24).chunks(8).flat_map(|x| evaluated(x, coset, blowup)));
    let by_rows = |coset, blowup: usize| {
        let columns = by_columns(coset, blowup);
        Vec::from_iter((0..columns.len()).map(|at| columns[at % 3 * 8 * blowup + at / 3]))
    };
    let csv: String = by_rows(1, 1).chunks(3).map(|row| format!("{};{};{}\r\n", row[0], row[1], row[2])).collect();
    for (file, content, arguments, expected) in [
        ("x.csv", format!("left;right;sum\r\n{csv}").into_bytes(), "", by_rows(7, 4)),
        ("x.bin", bin(&by_rows(1, 1)), "--columns 3 --coset 5 --backend emu", by_rows(5, 4)),
        ("x.txt", dec(&by_columns(1, 1)).into_bytes(), "--columns 3 --layout column-major", by_columns(7, 4)),
        ("x.txt", dec(&by_columns(1, 1)[..8]).into_bytes(), "", by_columns(7, 4)[..32].to_vec()),
    ] {
        fs::write(folder.path().join(file), content).unwrap();
        output(gptx(&format!("lde {file} --blowup 4 -o y.dec {arguments}")).current_dir(&folder), 0);
        assert_eq!(fs::read_to_string(folder.path().join("y.dec")).unwrap(), dec(&expected), "{file} {arguments}");
    }
}

#[test]
fn bad_input_is_refused_with_the_numbers_and_an_old_result_stays() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("12.bin", 96), ("16.bin", 128), ("torn.bin", 131), ("empty.bin", 0), ("huge.bin", 1 << 32)] {
        fs::File::create(folder.path().join(name)).unwrap().set_len(bytes).unwrap();
    }
    fs::write(folder.path().join("old.bin"), "old").unwrap();
    fs::write(folder.path().join("x.csv"), "1,2\n3,4\n").unwrap();
    for (arguments, status, cause) in [
        ("ntt 12.bin", 2, "has 12 elements, which is not a power of two"),
        ("ntt 12.bin --log-n 3", 2, "not whole transforms of 2^3 = 8 points"),
        ("ntt 16.bin --log-n 29", 2, "29 is not in 0..=28"),
        ("ntt huge.bin", 2, "at most 2^28 points, not 2^29"),
        ("ntt torn.bin", 2, "has 131 bytes"),
        ("ntt empty.bin", 2, "holds no elements"),
        ("ntt 16.bin --root 64", 2, "must have the order 2^4, and 0x40 has the order 2^5"),
        ("ntt 16.bin --root sppark", 2, "winterfell, plonky3, tester or a root"),
        ("ntt 16.bin --coset 0xFFFFFFFF00000001", 2, "must not be zero"),
        ("ntt 16.bin --coset 18446744073709551616", 2, "below 2^64"),
        ("ntt 16.bin --backend emu --shared-limit 4K", 3, "bytes of shared memory for a block, and the limit is 4096"),
        ("ntt 16.bin --backend emu --step-limit 100", 3, "limit"),
        ("lde 16.bin --blowup 256", 2, "from 2 to 128, not 256"),
        ("lde 16.bin --blowup 2 --columns 3", 2, "16 elements, which are not whole rows of 3"),
        ("lde 12.bin --blowup 2", 2, "has 12 rows of 1"),
        ("lde 16.bin --blowup 2 --root 4096", 2, "must have the order 2^5"),
        ("lde x.csv --blowup 2 --layout column-major", 2, "cannot be column-major"),
        ("lde huge.bin --columns 512 --blowup 4 --backend emu --emu-profile rtx4070ti", 3, "has 12.00 GiB free"),
    ] {
        refuses(gptx(&format!("{arguments} -o old.bin")).current_dir(&folder), status, cause);
        assert_eq!(fs::read(folder.path().join("old.bin")).unwrap(), b"old", "{arguments}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 7);
}

#[test]
fn the_benchmarks_check_and_report_each_row() {
    for (suite, backend, count) in [("ntt", "emu", 20), ("lde", "cpu", 15)] {
        let report = json(&mut gptx(&format!("bench {suite} --quick --backend {backend}")), 0);
        let rows = report["rows"].as_array().unwrap();
        assert!(rows.len() == count && rows.iter().all(|row| row["elements_per_second"].as_f64().unwrap() > 0.0));
    }
    let folder = tempfile::tempdir().unwrap();
    let wrong = include_str!("../../ptx/limbs/normalize_lifted.ptx").replace(NO_CORRECTION[0], NO_CORRECTION[1]);
    fs::write(folder.path().join("wrong.ptx"), wrong).unwrap();
    let mut command = gptx("bench lde --quick --backend emu --replace normalize_lifted=wrong.ptx");
    refuses(command.current_dir(&folder), 1, "WRONG RESULT");
}
