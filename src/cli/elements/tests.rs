use super::*;
use crate::field::P;

fn parse(bytes: &[u8], file: &str, format: Format) -> Result<Vec<u64>, String> {
    read_from(bytes, Path::new(file), format, 100, None).map_err(|error| error.to_string())
}

#[test]
fn text_is_read_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}10\r\n11\r\n12".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let decimal: [&[u8]; 11] = [
        b"10 11 12",
        b"10\r\n\r\n11\r\n12\r\n",
        b"10\r11\r12",
        b"\xEF\xBB\xBF10;11;12;",
        b"[10, 11, 12]",
        b"((10,), (11, 12))",
        b"# caf\xE9\n10 # ten\n\t0xb,0XC",
        b"\"10\",\"11\",\"\",\"12\"",
        b"['0xa', '0xb', '0xc']",
        b"+10 011 12",
        &utf16,
    ];
    for text in decimal {
        assert_eq!(parse(text, "x.txt", Format::Dec), Ok(vec![10, 11, 12]), "{}", text.escape_ascii());
    }
    assert_eq!(parse(b"a 0xB 000000000000000c", "x", Format::Hex), Ok(vec![10, 11, 12]));
}

#[test]
fn a_csv_may_have_a_title_and_a_header() {
    for text in ["left,right\n10,11\n", "a,c12\n10,11", "Trace 7, run 2\n\n\"first column\";x1\n10;11", "10,11"] {
        assert_eq!(parse(text.as_bytes(), "x.CSV", Format::Dec), Ok(vec![10, 11]), "{text}");
    }
    assert!(parse(b"10,11\ntotal,21", "x.csv", Format::Dec).unwrap_err().contains("line 2, column 1"));
    // A row with one bad cell must be an error, and must not be skipped as a header or a comment.
    for (text, wanted) in [
        ("10,oops\n12,13", "line 1, column 4: \"oops\""),
        ("left,right\nabout 10,11\n12,13", "line 2, column 1: \"about\""),
        ("BEEF,CAFE\n12,13", "has hex digits"),
        ("value\nNaN\n12", "line 2, column 1: \"NaN\""),
        ("\"NA\"\n12", "line 1, column 1: \"\\\"NA\\\"\" stands for a missing number"),
        ("\u{2212}1,\u{2212}2\n12,13", "line 1, column 1: \"\u{2212}1\" has a digit, sign, quote or space that is not"),
        ("\u{ff11}\n12", "is not ASCII"),
        ("$10\n12", "line 1, column 1: \"$10\""),
        ("#note\n10,#N/A,12", "line 2, column 4: \"#N/A\" is a spreadsheet's error"),
    ] {
        let message = parse(text.as_bytes(), "x.csv", Format::Dec).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn a_matrix_has_one_separator_and_the_columns_of_its_header() {
    let matrix = |text: &[u8]| {
        let mut rows = Rows::default();
        let elements = read_from(text, Path::new("x.csv"), Format::Dec, 100, Some(&mut rows));
        elements.map(|elements| (elements, rows.width())).map_err(|error| error.to_string())
    };
    let good: [&[u8]; 7] = [
        b"1, 2,\t3,\n4 ,5,\t6,",
        b"x,y,z\n1 2 3\n4 5 6",
        b"Trace 7\n1;2;3\n4;5;6",
        b"Trace 7, run 2\n\n1,2,3\n4,5,6",
        b"Made by,me\nfirst column,,\"b, c\",x 1\n1,,2,3\n4,,5,6",
        b"\xF11,\xF12,\xF13\n1,2,3\n4,5,6",
        b"[[1, 2, 3],\n [4, 5, 6]]",
    ];
    for text in good {
        assert_eq!(matrix(text), Ok((vec![1, 2, 3, 4, 5, 6], Some(3))), "{}", text.escape_ascii());
    }
    for (text, wanted) in [
        ("1,5;2,5\n3,5;4,5", "line 1: this row has both semicolons and commas"),
        ("1,234\t5\n6,789\t0", "both commas and tabs"),
        ("1 234;5\n6 789;0", "both semicolons and spaces"),
        ("x,y,z\n1,2,\n3,4,", "line 2: this row has 2 numbers, and the header names 3 columns"),
        ("\"x\",\"y\"\n\"1\",5,6\n\"2\",7,8", "3 numbers, and the header names 2 columns; if line 1 is a title"),
    ] {
        let message = matrix(text.as_bytes()).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn values_are_reduced() {
    let text = format!("{P} {} -1 -0 -{P}", u64::MAX);
    assert_eq!(parse(text.as_bytes(), "x", Format::Dec), Ok(vec![0, u64::MAX - P, P - 1, 0, 0]));
    assert_eq!(parse(&u64::MAX.to_le_bytes(), "x", Format::Bin), Ok(vec![u64::MAX - P]));
}

#[test]
fn anything_else_is_refused_with_its_place_and_cause() {
    let cases: [(&[u8], Format, &str); 13] = [
        (b"1\n 18446744073709551616", Format::Dec, "x: line 2, column 2: \"18446744073709551616\" is 2^64 or more"),
        (b"18446744069414584320", Format::Hex, "give --format dec"),
        (b"1 1.8E+19", Format::Dec, "column 3: \"1.8E+19\" is not a whole number in full"),
        (b"1,8E+19", Format::Hex, "is not a whole number in full"),
        (b"1\r\n2\r\nFF", Format::Dec, "line 3, column 1: \"FF\" has hex digits"),
        (b"My trace\n1", Format::Hex, "a title or a comment starts with #"),
        (b"\"1,234\"", Format::Dec, "separators between its thousands"),
        (b"3.000", Format::Dec, "separators between its thousands"),
        ("1\u{a0}234\u{a0}567".as_bytes(), Format::Dec, "separators between its thousands"),
        (b"0x", Format::Hex, "is not a hex number"),
        (b"- 1", Format::Dec, "is not a decimal number"),
        (&[0; 1000], Format::Hex, "give --format bin"),
        (&[0; 13], Format::Bin, "13 bytes, which is not a whole number of 8-byte elements"),
    ];
    for (text, format, wanted) in cases {
        let message = parse(text, "x", format).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn reading_an_endless_input_stops() {
    assert_eq!(read_from(io::repeat(7), Path::new("x"), Format::Bin, 5, None).unwrap().len(), 5);
    assert!(read_from(io::repeat(b'7'), Path::new("x"), Format::Dec, 5, None).is_err());
}

#[test]
fn what_is_written_has_the_documented_layout() {
    let written = |format| {
        let mut bytes = Vec::new();
        write(&mut bytes, &[1, 2, 3, P - 1, 171], format).unwrap();
        assert_eq!(parse(&bytes, "x", format), Ok(vec![1, 2, 3, P - 1, 171]));
        bytes
    };
    assert_eq!(
        written(Format::Hex),
        b"0000000000000001 0000000000000002 0000000000000003 FFFFFFFF00000000\n00000000000000AB\n"
    );
    assert_eq!(written(Format::Dec), b"1\n2\n3\n18446744069414584320\n171\n");
    assert_eq!(written(Format::Bin)[24..32], [0, 0, 0, 0, 255, 255, 255, 255]);
}
