//! Deserialises the fields of a job file that may take more than one form.

use super::{Module, Named, Value};
use crate::cli::numbers;
use crate::emu::tensor_map::Element;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use std::collections::BTreeMap;
use std::fmt;
use toml::Spanned;

/// Reads a table as a list. The order matters, because tools go by a job's first input and its first output.
pub fn in_file_order<'de, D: Deserializer<'de>, T: Deserialize<'de>>(table: D) -> Result<Named<T>, D::Error> {
    let mut entries = Vec::from_iter(BTreeMap::<Spanned<String>, T>::deserialize(table)?);
    entries.sort_by_key(|(name, _)| name.span().start);
    Ok(entries)
}

/// Reads the type of a tensor's elements.
pub fn element<'de, D: Deserializer<'de>>(text: D) -> Result<Element, D::Error> {
    let typed = String::deserialize(text)?;
    let found = Element::ALL.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed));
    let expected = || Error::custom(format!("the type is one of {}", Element::ALL.map(|(name, _)| name).join(", ")));
    found.map(|(_, element)| element).ok_or_else(expected)
}

/// A number of bytes, written as `4096` or as `"4K"`.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Size(pub u64);

impl TryFrom<toml::Value> for Size {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        match value {
            toml::Value::Integer(bytes @ 0..) => Ok(Self(bytes as u64)),
            toml::Value::String(text) => numbers::bytes_or_zero(&text).map(Self),
            _ => Err("expected a number of bytes, such as 4096 or \"4K\"".into()),
        }
    }
}

/// The x, y and z sizes of a grid, a block or a cluster, written as `64`, `[64]` or `[8, 8]`. Missing ones are 1.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Sides(pub [u32; 3]);

impl TryFrom<toml::Value> for Sides {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let sizes = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let side = |size: &toml::Value| u32::try_from(size.as_integer()?).ok().filter(|&side| side > 0);
        let sides = sizes.iter().map(side).collect::<Option<Vec<_>>>().filter(|sides| (1..=3).contains(&sides.len()));
        let sides = sides.ok_or(format!("expected one to three whole numbers from 1 to {}, as in [8, 8]", u32::MAX))?;
        Ok(Self(std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1))))
    }
}

struct ModuleVisitor;

impl<'de> Visitor<'de> for ModuleVisitor {
    type Value = Module;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a module, such as \"ntt.ptx\" or { path = \"ntt.cu\", defines = [\"N=8\"] }")
    }

    fn visit_str<E: Error>(self, path: &str) -> Result<Module, E> {
        Ok(Module::at(path))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Module, A::Error> {
        // This is the function that `#[serde(remote = "Self")]` derives, not the trait's.
        Module::deserialize(MapAccessDeserializer::new(table))
    }
}

impl<'de> Deserialize<'de> for Module {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ModuleVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value with its kind, such as \"u32:7\" or \"buf:data\", or a list of values")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        let expected = || format!("expected {}", Value::FORMS);
        Value::parse(text).and_then(|value| value.ok_or_else(expected)).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, members: A) -> Result<Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(members)).map(Value::Structure)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}
