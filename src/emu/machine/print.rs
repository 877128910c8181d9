//! `printf`. nvcc stores the values one after another, each at its natural alignment, and calls `vprintf` with the
//! format and their address.

use super::{executor::Executor, memory::Request};
use crate::emu::fault::Stepped;
use crate::emu::printed::MAX_BYTES;
use crate::emu::program::Address;
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use fish_printf::{Arg, printf_c_locale};

/// The most bytes of a format or of a string value that are read.
const MAX_STRING: u64 = 1 << 16;

/// The values of one call.
struct Values<'a, F> {
    read: &'a F,
    next: u64,
    count: u32,
}

impl<F: Fn(u64, u8) -> Stepped<u64>> Values<'_, F> {
    fn take(&mut self, bytes: u8) -> Stepped<u64> {
        let address = self.next.wrapping_add(self.next.wrapping_neg() % u64::from(bytes));
        (self.next, self.count) = (address.wrapping_add(bytes.into()), self.count + 1);
        (self.read)(address, bytes)
    }

    fn string(&self, address: u64) -> Stepped<String> {
        let bytes = (0..MAX_STRING).map(|index| (self.read)(address.wrapping_add(index), 1).map(|byte| byte as u8));
        let bytes = bytes.take_while(|byte| !matches!(byte, Ok(0))).collect::<Stepped<Vec<_>>>()?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Formats the next value as `specifier` says, such as `%08llx`. One that is not valid stays as it is.
    fn convert(&mut self, specifier: &str) -> Stepped<String> {
        let mut specifier = specifier.to_owned();
        while specifier.contains('*') {
            specifier = specifier.replacen('*', &(self.take(4)? as i32).to_string(), 1);
        }
        let bits = match &specifier {
            text if text.contains(['l', 'z', 'j', 't', 'p']) => 64,
            text if text.contains("hh") => 8,
            text if text.contains('h') => 16,
            _ => 32,
        };
        let mut integer = || self.take(if bits == 64 { 8 } else { 4 }).map(|value| value << (64 - bits));
        let value = match specifier.chars().last() {
            Some('%') => return Ok("%".to_owned()),
            Some('d' | 'i') => Arg::SInt(integer()? as i64 >> (64 - bits), 64),
            Some('u' | 'o' | 'x' | 'X' | 'p') => Arg::UInt(integer()? >> (64 - bits)),
            Some('c') => Arg::UInt(self.take(4)? & 0xFF),
            Some('s') => match self.take(8)? {
                0 => Arg::Str("(null)"),
                address => Arg::String(self.string(address)?),
            },
            Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'a' | 'A') => Arg::Float(f64::from_bits(self.take(8)?)),
            _ => return Ok(specifier),
        };
        let is_too_wide = specifier.split(|letter: char| !letter.is_ascii_digit()).any(|digits| digits.len() > 4);
        let mut text = String::new();
        Ok(if is_too_wide || printf_c_locale(&mut text, &*specifier, &mut [value]).is_err() { specifier } else { text })
    }

    /// The text that the format at `address` makes of the values.
    fn format(&mut self, address: u64) -> Stepped<String> {
        let (format, mut text) = (self.string(address)?, String::new());
        let mut rest = format.as_str();
        while let Some(start) = rest.find('%').filter(|_| text.len() <= MAX_BYTES) {
            let after = rest[start + 1..].trim_start_matches(|letter| "-+ #0123456789.*hlzjt".contains(letter));
            let end = rest.len() - after.len() + after.chars().next().map_or(0, char::len_utf8);
            text += &rest[..start];
            text += &self.convert(&rest[start..end])?;
            rest = &rest[end..];
        }
        Ok(text + rest)
    }
}

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Prints for each active lane, from the lowest lane to the highest. `generic` resolves the addresses.
    pub fn print(&mut self, generic: Address) -> Stepped {
        for lane in lanes_of(self.active) {
            let read = |address: u64, bytes: u8| {
                let bytes = self.read_bytes(self.resolve(generic, address), lane, Request::aligned(bytes, false))?;
                Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
            };
            let mut values = Values { read: &read, next: self.base(2, lane)?, count: 0 };
            let (text, count) = match self.base(0, lane)? {
                0 => (String::new(), u32::MAX),
                format => (values.format(format)?, values.count),
            };
            if self.cluster.printed.len() <= MAX_BYTES {
                self.cluster.printed.extend(text.bytes());
            }
            self.set_outputs(lane, &[D::constant(count)]);
        }
        Ok(())
    }
}
