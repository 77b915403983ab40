//! Compares values, and computes with them. A result that can't be had, such as that of a division by zero, is null.

use std::cmp::Ordering;

use crate::{
    Result,
    syntax::Operator::{self, *},
    value::{Heap, Value},
};

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let whole = left.as_number::<i128>().zip(right.as_number()).map(|(left, right)| left.cmp(&right));
    whole.or_else(|| left.as_number::<f64>()?.partial_cmp(&right.as_number()?))
}

fn compute(operator: Operator, left: &Value, right: &Value) -> Option<Value> {
    if let Some((left, right)) = left.as_number::<i128>().zip(right.as_number()) {
        let result = match operator {
            Add => left.checked_add(right),
            Subtract => left.checked_sub(right),
            Multiply => left.checked_mul(right),
            Divide => left.checked_div(right),
            _ => left.checked_rem(right),
        };
        return result.map(Value::number);
    }
    let (left, right) = left.as_number::<f64>().zip(right.as_number::<f64>())?;
    let result = match operator {
        Add => left + right,
        Subtract => left - right,
        Multiply => left * right,
        Divide => left / right,
        _ => left % right,
    };
    result.is_finite().then(|| Value::number(format_args!("{result:?}")))
}

impl Heap {
    /// Values that are not both numbers are equal if they are written alike.
    pub fn are_equal(&mut self, left: &Value, right: &Value) -> Result<bool> {
        match compare(left, right) {
            Some(order) => Ok(order.is_eq()),
            None => Ok(self.shown(left)? == self.shown(right)?),
        }
    }

    /// For `||` and `&&`, the left value has not decided the result.
    pub fn apply(&mut self, operator: Operator, left: &Value, right: &Value) -> Result<Value> {
        Ok(Value::Boolean(match operator {
            Or | And => right.is_true(),
            Equal => self.are_equal(left, right)?,
            NotEqual => !self.are_equal(left, right)?,
            Less => compare(left, right).is_some_and(Ordering::is_lt),
            LessOrEqual => compare(left, right).is_some_and(Ordering::is_le),
            Greater => compare(left, right).is_some_and(Ordering::is_gt),
            GreaterOrEqual => compare(left, right).is_some_and(Ordering::is_ge),
            Add if matches!(left, Value::Text(_)) || matches!(right, Value::Text(_)) => {
                let joined = [self.shown(left)?, self.shown(right)?].concat();
                return self.text(&joined);
            }
            Add | Subtract | Multiply | Divide | Remainder => {
                return Ok(compute(operator, left, right).unwrap_or_default());
            }
        }))
    }
}
