//! The `set` command, which changes a register or memory.

use super::expression::{Expression, Reader};
use super::format::{Format, Number};
use super::{Outcome, Session};
use crate::emu::program::Slot;
use crate::emu::{Location, lanes_of};
use crate::ptx::ast::{Class, Space, Type};

/// Where one lane's new value goes.
enum Destination {
    Register(Slot),
    Memory(Location),
}

/// The bits with which a place of the type `ty` holds `number`. `/x` takes an integer as the bits of a float, and `/f`
/// stores the number as a float whatever the type of the place.
fn encode(number: Number, ty: Type, format: Format) -> Outcome<u64> {
    let wants_float = ty.class == Class::Float && format.letter != Some('x') || format.letter == Some('f');
    if wants_float || number.is_float() {
        return match (wants_float || ty.class == Class::Bits, ty.bits) {
            (true, 32) => Ok((number.to_double() as f32).to_bits().into()),
            (true, 64) => Ok(number.to_double().to_bits()),
            _ => Err(format!("a float cannot be put in a .{ty}; give an integer, or store its bits with `set/f`")),
        };
    }
    let lowest = if ty == Type::PRED { 0 } else { -1 << (ty.bits - 1) };
    if !(lowest..1 << ty.bits).contains(&number.raw) {
        return Err(format!("{} does not fit a .{ty}", number.raw));
    }
    Ok(Type::for_range(0, ty.bits).value(number.raw as u64) as u64)
}

/// Removes `keyword` from the start of `text`, unless it is the whole text and so the name of what is set.
fn after<'a>(keyword: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(keyword)?.strip_prefix(' ').filter(|rest| !rest.starts_with(['+', '-']))
}

impl Session<'_> {
    /// What the text before the `=` means in one lane, and the type of the value there.
    fn destination(&self, text: &str, format: Format, reader: Reader) -> Outcome<(Destination, Type)> {
        let scope = self.scope()?;
        let is_address = text.starts_with('[') || text.split([' ', ':', '+']).next().and_then(Space::named).is_some();
        match scope.expression(text, format) {
            Ok(Expression::Register(_, ty)) if ty.bits > 64 => return Err(format!("a .{ty} cannot be set")),
            Ok(Expression::Register(_, ty)) if format.bytes.is_some_and(|bytes| bytes != ty.bytes()) => {
                return Err(format!("`{text}` is a .{ty}; for the memory that it points to, write `[{text}]`"));
            }
            Ok(Expression::Register(..)) if self.position().is_none() => return Err("the thread has exited".into()),
            Ok(Expression::Register(slot, ty)) => return Ok((Destination::Register(slot), ty)),
            Ok(Expression::Element(element)) => {
                return Ok((Destination::Memory(element.location(reader)?), element.ty));
            }
            Ok(Expression::Variable(_) | Expression::Sum(_) | Expression::AddressOf(_)) => {}
            _ if is_address => {}
            Ok(_) => {
                return Err(format!("`{text}` cannot be changed; for the memory at that address, write `[{text}]`"));
            }
            Err(reason) => return Err(reason),
        }
        let target = scope.target(text, format)?;
        let ty = format.ty().or(target.element).ok_or("give the size of the value, b, h, w or g, as in `set/w`")?;
        Ok((Destination::Memory(target.locate(reader)?), ty))
    }

    /// Executes `set [lanes] TARGET = VALUE`. Every lane's value is computed before any is changed.
    pub(super) fn set(&mut self, text: &str, format: Format) -> Outcome {
        let (target, value) = text.split_once('=').ok_or("write `set TARGET = VALUE`; `help set` explains both")?;
        let target = target.trim();
        let target = after("var", target).or(after("variable", target)).unwrap_or(target);
        let warp = self.focus.warp;
        let live = self.cluster().paths(warp).iter().fold(0, |live, path| live | path.lanes);
        let (target, lanes) = after("lanes", target).map_or((target, 1 << self.focus.lane), |target| (target, live));
        if lanes == 0 {
            return Err("the warp has exited".into());
        }
        let value = self.scope()?.expression(value, format)?;
        let change = |lane| {
            let reader = self.reader().in_lane(lane);
            let (mut destination, ty) = self.destination(target, format, reader)?;
            if let Destination::Memory(at) = destination {
                reader.bytes(at, ty.bytes())?;
                destination = Destination::Memory(reader.locate(at));
            }
            Ok((lane, destination, ty, encode(value.value(reader, false)?, ty, format)?))
        };
        let changes = lanes_of(lanes).map(change).collect::<Outcome<Vec<_>>>()?;

        let cluster = self.progress.clusters.get_mut(&self.focus.cluster).expect("the cluster in focus has started");
        for (lane, destination, ty, bits) in changes {
            match destination {
                Destination::Register(slot) => {
                    let words = (slot..).zip([bits as u32, (bits >> 32) as u32]).take(ty.bits.div_ceil(32).into());
                    words.for_each(|(slot, word)| cluster.set_word(warp, slot, lane, word));
                }
                Destination::Memory(at) => {
                    cluster.set_bytes(at, &bits.to_le_bytes()[..ty.bytes() as usize], (warp, lane), &self.global)?;
                }
            }
        }
        Ok(String::new())
    }
}
