//! A contract: the operands that a primitive accepts, and the result that it promises for them.

use super::limit::Promise;
use super::operand::{CANONICAL, Form, Operand, Range};
use super::polynomial::Polynomial;
use crate::error::{Error, Result};
use num_bigint::BigInt;
use num_integer::Integer;
use std::sync::OnceLock;

/// One test case: the values of a primitive's input registers in order, followed by its shift amount if it has one.
pub type Case = Vec<i128>;

/// The operands of a primitive, as the formulas of a contract see them.
pub struct Inputs<'a> {
    operands: &'a [Operand],
    /// The registers of all operands in order, without the shift amount.
    pub registers: &'a [Polynomial],
    /// The shift amount, or 0 if the primitive has none.
    pub k: u32,
}

impl Inputs<'_> {
    /// The number that the operand with this index stands for.
    pub fn value(&self, index: usize) -> Polynomial {
        let first: usize = self.operands[..index].iter().map(|operand| operand.form.shape().registers).sum();
        let form = self.operands[index].form;
        form.polynomial(&self.registers[first..first + form.shape().registers])
    }
}

/// A number that is congruent to a primitive's result, or equal to it if the output form is exact.
#[derive(Clone, Copy)]
enum Expected {
    Polynomial(fn(&Inputs) -> Polynomial),
    /// Any other function of the input registers. It can be tested, but not proved.
    Computed(fn(&[i128]) -> BigInt),
}

pub struct Contract {
    /// The primitive's name.
    pub name: &'static str,
    pub inputs: Vec<Operand>,
    /// If the last parameter is a shift amount k, the number of its values, which start at 0.
    pub shifts: Option<u32>,
    pub output: Form,
    /// For a shift amount, the range of each register of the result. A single range applies to all of them.
    output_ranges: fn(u32) -> Vec<Promise>,
    expected: Expected,
    /// For each shift amount, the expected polynomial in the variables 0, 1 and so on.
    polynomials: OnceLock<Vec<Polynomial>>,
}

impl Contract {
    fn expecting(name: &'static str, inputs: Vec<Operand>, expected: Expected) -> Self {
        let (output_ranges, polynomials) = (|_| vec![CANONICAL.into()], OnceLock::new());
        Self { name, inputs, shifts: None, output: Form::Word, output_ranges, expected, polynomials }
    }

    /// The contract of a primitive that has no shift amount and returns a canonical word.
    pub fn new(name: &'static str, inputs: impl Into<Vec<Operand>>, expected: fn(&Inputs) -> Polynomial) -> Self {
        Self::expecting(name, inputs.into(), Expected::Polynomial(expected))
    }

    /// Like [`Self::new`], for a result that is no polynomial in the input registers.
    pub fn computed(name: &'static str, inputs: impl Into<Vec<Operand>>, expected: fn(&[i128]) -> BigInt) -> Self {
        Self::expecting(name, inputs.into(), Expected::Computed(expected))
    }

    /// Sets the form and the register ranges of the result.
    pub fn returning(self, output: Form, output_ranges: fn(u32) -> Vec<Promise>) -> Self {
        Self { output, output_ranges, ..self }
    }

    /// Adds a last parameter k, which goes from 0 to `count - 1`.
    pub fn with_shifts(self, count: u32) -> Self {
        Self { shifts: Some(count), ..self }
    }

    /// The range and the PTX type of each register of a case.
    pub fn registers(&self) -> Vec<(Range, &'static str)> {
        let typed = |input: &Operand| input.ranges().into_iter().zip(input.form.types());
        let shift = self.shifts.map(|count| (0..=i128::from(count) - 1, "u32"));
        self.inputs.iter().flat_map(typed).chain(shift).collect()
    }

    /// Refuses operands that the contract makes no promise about.
    pub fn check_operands(&self, case: &Case) -> Result<()> {
        let (name, registers) = (self.name, self.registers());
        if case.len() != registers.len() {
            return Err(Error::Input(format!("{name} takes {} operands, not {}", registers.len(), case.len())));
        }
        for (number, (value, (range, _))) in (1..).zip(case.iter().zip(registers)) {
            if !range.contains(value) {
                let (low, high) = range.into_inner();
                return Err(Error::Input(format!("operand {number} of {name} is from {low} to {high}, not {value}")));
            }
        }
        let mut rest = &case[..];
        let mut value = |form: Form| form.value(rest.split_off(..form.shape().registers).expect("they were counted"));
        if self.inputs.iter().any(|input| !input.form.can_hold(&value(input.form))) {
            return Err(Error::Input(format!("each group of four operands of {name} must be below the modulus")));
        }
        Ok(())
    }

    /// Why `gptx prove` cannot prove the primitive, if it cannot.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self.expected {
            _ if self.output == Form::Bn254 => Some("it computes in BN254's field"),
            Expected::Computed(_) => Some("its result is no polynomial in its operands"),
            Expected::Polynomial(_) => None,
        }
    }

    /// The expected result for these input registers and the shift amount `k`, if it is a polynomial.
    pub fn polynomial(&self, registers: &[Polynomial], k: u32) -> Option<Polynomial> {
        let Expected::Polynomial(formula) = self.expected else { return None };
        Some(formula(&Inputs { operands: &self.inputs, registers, k }))
    }

    /// The range of each register of the result, for the shift amount `k`.
    pub fn promises(&self, k: u32) -> Vec<Promise> {
        (self.output_ranges)(k).into_iter().cycle().take(self.output.shape().registers).collect()
    }

    fn expected(&self, registers: &[i128], k: u32) -> BigInt {
        if let Expected::Computed(formula) = self.expected {
            return formula(registers);
        }
        let polynomials = self.polynomials.get_or_init(|| {
            let variables = Vec::from_iter((0..registers.len() as u32).map(Polynomial::variable));
            (0..self.shifts.unwrap_or(1)).filter_map(|k| self.polynomial(&variables, k)).collect()
        });
        polynomials[k as usize].value(|register| registers[register as usize])
    }

    /// Describes what is wrong with the results of one case, if anything. For a primitive with a shift amount, `row`
    /// holds two results: first with the amount as a constant, then with the amount in a register.
    pub(super) fn fault_in(&self, case: &Case, row: &[u64]) -> Option<String> {
        let (registers, shift) = case.split_at(case.len() - usize::from(self.shifts.is_some()));
        let k = shift.first().map_or(0, |&k| k as u32);
        let ranges = Vec::from_iter(self.promises(k).iter().map(|promise| promise.range(registers)));
        let modulus = self.output.modulus();
        let reduce = |value: BigInt| if self.output.is_exact() { value } else { value.mod_floor(&modulus) };
        let expected = reduce(self.expected(registers, k));

        let types = self.output.types();
        let extend =
            |(&bits, ty): (&u64, &&str)| if ty.starts_with('s') { i128::from(bits as i64) } else { bits.into() };
        row.chunks(types.len()).zip(["", " with the shift amount in a register"]).find_map(|(bits, how)| {
            let result: Vec<_> = bits.iter().zip(&types).map(extend).collect();
            let value = self.output.value(&result);
            let actual = reduce(value.clone());
            let outside = result.iter().zip(&ranges).find(|(register, range)| !range.contains(register));
            let fault = match outside {
                _ if actual != expected => "the value is wrong".to_owned(),
                Some((register, range)) => {
                    format!("the value is right mod p, but {register} is outside {} to {}", range.start(), range.end())
                }
                None if !self.output.can_hold(&value) => "the value is right, but not below the modulus".to_owned(),
                None => return None,
            };
            Some(format!("{fault}{how}\nresult    {result:?}, which is {actual:016X}\nexpected  {expected:016X}"))
        })
    }
}
