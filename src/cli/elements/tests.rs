use super::*;
use crate::Layout;
use crate::field::P;

fn reader<'a>(bytes: &[u8], file: &'a str, format: Option<Format>) -> Reader<'a> {
    Reader::new(Box::new(io::Cursor::new(bytes.to_vec())), Path::new(file), format, Format::Dec).unwrap()
}

fn contents(reader: Reader) -> Result<Contents, String> {
    reader.at_most(100).map(Option::unwrap).map_err(|error| error.to_string())
}

fn parse(bytes: &[u8], file: &str, format: Format) -> Result<Vec<u64>, String> {
    contents(reader(bytes, file, Some(format))).map(|contents| contents.elements)
}

fn matrix(bytes: &[u8], file: &str) -> Result<(Vec<u64>, Option<usize>), String> {
    contents(reader(bytes, file, None).matrix()).map(|contents| (contents.elements, contents.columns))
}

/// A `.npy` file of version 1.0, made without the code that is tested.
fn npy(dtype: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': {dtype}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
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
        for file in ["x.csv", "x.TSV"] {
            assert_eq!(matrix(text, file), Ok((vec![1, 2, 3, 4, 5, 6], Some(3))), "{}", text.escape_ascii());
        }
    }
    for (text, wanted) in [
        ("1,5;2,5\n3,5;4,5", "line 1: this row has both semicolons and commas"),
        ("1,234\t5\n6,789\t0", "both commas and tabs"),
        ("1 234;5\n6 789;0", "both semicolons and spaces"),
        ("x,y,z\n1,2,\n3,4,", "line 2: this row has 2 numbers, and the header names 3 columns"),
        ("\"x\",\"y\"\n\"1\",5,6\n\"2\",7,8", "3 numbers, and the header names 2 columns; if line 1 is a title"),
    ] {
        let message = matrix(text.as_bytes(), "x.csv").unwrap_err();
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
    let cases: [(&[u8], Format, &str); 14] = [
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
        (b"PK\x03\x04-\0", Format::Dec, "starts a zip archive"),
        (&[0; 13], Format::Bin, "13 bytes, which is not a whole number of 8-byte elements"),
    ];
    for (text, format, wanted) in cases {
        let message = parse(text, "x", format).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn reading_an_endless_input_stops() {
    let endless = |start: &'static [u8], byte, file, format| {
        let bytes = Box::new(start.chain(io::repeat(byte)));
        Reader::new(bytes, Path::new(file), Some(format), format).unwrap().at_most(5)
    };
    assert_eq!(endless(b"", 7, "x", Format::Bin).unwrap(), None);
    assert_eq!(endless(b"[1, 2, 3, 4, 5, 6, 7", b',', "x.json", Format::Dec).unwrap(), None);
    assert!(endless(b"", b'7', "x", Format::Dec).is_err());
}

#[test]
fn a_json_list_of_equal_lists_is_a_matrix() {
    let utf16: Vec<u8> = "\u{feff}[[1, 2], [3, 4]]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [&b"[[1,2],[3,4]]"[..], b"\xEF\xBB\xBF\r\n [\n [\n 1,\n \"2\"\n ],\n [\"0x3\", 4]\n]\n", &utf16] {
        assert_eq!(matrix(text, "x.JSON"), Ok((vec![1, 2, 3, 4], Some(2))), "{}", text.escape_ascii());
    }
    let extremes = format!("[{}, -1, -{}]", u64::MAX, P - 1);
    assert_eq!(matrix(extremes.as_bytes(), "x.json"), Ok((vec![u64::MAX - P, P - 1, 1], None)));
    assert_eq!(parse(b"[10, \"10\"]", "x.json", Format::Hex), Ok(vec![10, 16]));
    for (text, wanted) in [
        ("[[1, 2], [3]]", "x.json: row 2 has 1 numbers, and row 1 has 2"),
        ("[[1, 2], 3]", "only one of items 1 and 2 is a list"),
        ("[1, [2]]", "only one of items 1 and 2 is a list"),
        ("[[[1], [2]]]", "row 1, item 1: is a list within a row"),
        ("[[1, 2], [3, 1.8e19]]", "row 2, item 2: 1.8e19 is not a whole number in full"),
        ("[1, null]", "item 2: null stands for a missing number"),
        ("[true]", "item 1: true is not a number"),
        ("[18446744073709551616]", "is 2^64 or more"),
        ("[{\"a\": 1}]", "item 1: is an object"),
        ("{\"rows\": [[1]]}", "holds a JSON object"),
        ("[[1, 2], [3, 4", "is not valid JSON: EOF while parsing a list at line 1"),
        ("[1, 2]\n[3, 4]", "is not valid JSON: trailing characters at line 2"),
    ] {
        let message = matrix(text.as_bytes(), "x.json").unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn a_numpy_array_may_have_any_integer_type_and_order() {
    for size in [1, 2, 4, 8] {
        let top = 1u64 << (8 * size - 1);
        let (all_ones, rows) = (top - 1 + top, [1, 2, 3, top - 1, top, top - 1 + top]);
        let signed = vec![1, 2, 3, top - 1, P - top, P - 1];
        for (kind, expected) in [('u', vec![1, 2, 3, top - 1, top, all_ones % P]), ('i', signed)] {
            for (order, is_fortran) in [('<', false), ('>', false), ('<', true), ('>', true)] {
                let bytes = |at: usize| match order {
                    '<' => rows[at].to_le_bytes()[..size].to_vec(),
                    _ => rows[at].to_be_bytes()[8 - size..].to_vec(),
                };
                let data = if is_fortran { [0, 3, 1, 4, 2, 5] } else { [0, 1, 2, 3, 4, 5] }.map(bytes).concat();
                let dtype = format!("'{order}{kind}{size}'");
                let file = npy(&dtype, is_fortran, "(2, 3)", &data);
                assert_eq!(matrix(&file, "x.NPY"), Ok((expected.clone(), Some(3))), "{dtype}, {is_fortran}");
            }
        }
    }
    // The header is never taken for data, whatever the name or the format, unless both ask for raw words.
    let list = npy("'|u1'", false, "(3,)", &[7, 8, 9]);
    for (file, format) in [("x.npy", Some(Format::Bin)), ("x.npy", Some(Format::Hex)), ("-", None), ("x.bin", None)] {
        assert_eq!(
            contents(reader(&list, file, format)),
            Ok(Contents { elements: vec![7, 8, 9], ..Contents::default() })
        );
    }
}

#[test]
fn any_other_numpy_file_is_refused_with_its_cause() {
    for (file, wanted) in [
        (npy("'<f8'", false, "(1,)", &[0; 8]), "holds floating-point numbers"),
        (npy("'|O'", false, "(1,)", &[0; 8]), "holds Python objects"),
        (npy("'|b1'", false, "(1,)", &[0]), "something other than integers (its type is '|b1')"),
        (npy("[('a', '<u8')]", false, "(1,)", &[0; 8]), "something other than integers"),
        (npy(&"[".repeat(100), false, "(1,)", &[0; 8]), "something other than integers"),
        (npy("'|u1'", false, "(1, 1, 1)", &[0]), "has 3 dimensions"),
        (npy("'|u1'", false, "()", &[0]), "has 0 dimensions"),
        (npy("'<u8'", true, "(2, 2)", &[0; 31]), "is cut short: its shape is [2, 2], and it holds 3 elements"),
        (npy("'|u1'", false, "(2,)", &[0; 3]), "has more data after its array"),
        (npy("'|u1'", false, "(-2,)", &[]), "its header is damaged"),
        (npy("'|u1'", false, "(2,)", &[])[..30].to_vec(), "its header is damaged"),
        (b"\x80\x04\x95 a pickle".to_vec(), "is not a NumPy array"),
    ] {
        let message = matrix(&file, "x.npy").unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
    let huge = npy("'<u8'", true, "(4294967296, 4294967296)", &[]);
    assert_eq!(reader(&huge, "x.npy", None).at_most(usize::MAX).unwrap(), None);
}

#[test]
fn equal_rows_of_plain_text_are_noticed() {
    for (text, length) in [
        ("1 2\r\n\r\n3 4 # note\r\n", Some(2)),
        ("[[1, 2, 3], [4, 5, 6]]", Some(3)),
        ("[\n[\n1,\n2\n],\n[\n3,\n4\n]\n]", Some(2)),
        ("1 2\n3", None),
        ("[[1, 2], [3", None),
    ] {
        let found = contents(reader(text.as_bytes(), "x.txt", None).matrix()).unwrap();
        assert_eq!((found.row_length, found.columns), (length, None), "{text}");
    }
}

#[test]
fn what_is_written_has_the_documented_layout_and_reads_back() {
    let elements = [1, 2, 3, P - 1, 171, 0];
    let written = |file, format, columns| {
        let writer = Writer::new(Some(Path::new(file)), format, 6).matrix(columns, Layout::RowMajor);
        let mut bytes = Vec::new();
        writer.write(&mut bytes, 0, &elements[..1]).and(writer.write(&mut bytes, 1, &elements[1..])).unwrap();
        assert_eq!(parse(&bytes, file, format), Ok(elements.to_vec()), "{file}");
        if columns.is_some() && !writer.is_text() {
            assert_eq!(matrix(&bytes, file), Ok((elements.to_vec(), columns)), "{file}");
        }
        String::from_utf8_lossy(&bytes).into_owned()
    };
    assert_eq!(
        written("x", Format::Hex, None),
        "0000000000000001 0000000000000002 0000000000000003 FFFFFFFF00000000\n00000000000000AB 0000000000000000\n"
    );
    assert_eq!(written("x", Format::Dec, None), "1\n2\n3\n18446744069414584320\n171\n0\n");
    assert!(written("x", Format::Bin, None).starts_with("\x01\0\0\0\0\0\0\0\x02"));
    for file in ["x.csv", "x.tsv", "x.json"] {
        assert_eq!(written(file, Format::Dec, Some(3)), written("x", Format::Dec, None));
    }
    assert!(
        written("x.npy", Format::Hex, Some(3)).contains("{'descr': '<u8', 'fortran_order': False, 'shape': (2, 3)}")
    );
    assert!(written("x.npy", Format::Bin, None).contains("'shape': (6,)"));
}
