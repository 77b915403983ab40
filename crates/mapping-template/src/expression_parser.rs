//! Reads the expressions in a directive's or a method's parentheses.

use crate::{
    parser::{Parsed, Parser},
    syntax::{Expression, Node, Operator, Operator::*},
};

/// The operators of one row bind tighter than those of the rows before it.
const PRECEDENCE: [&[(&str, Operator)]; 6] = [
    &[("||", Or), ("or", Or)],
    &[("&&", And), ("and", And)],
    &[("==", Equal), ("eq", Equal), ("!=", NotEqual), ("ne", NotEqual)],
    &[
        ("<=", LessOrEqual),
        ("le", LessOrEqual),
        ("<", Less),
        ("lt", Less),
        (">=", GreaterOrEqual),
        ("ge", GreaterOrEqual),
        (">", Greater),
        ("gt", Greater),
    ],
    &[("+", Add), ("-", Subtract)],
    &[("*", Multiply), ("/", Divide), ("%", Remainder)],
];

impl Parser<'_> {
    fn skip_token(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.skip(token)
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.skip_token(token) { Ok(()) } else { Err(format!("{token} is expected")) }
    }

    /// Reads items with commas between them, up to and with `end`.
    pub fn listed<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.skip_token(end) {
            if !items.is_empty() && !self.skip_token(",") {
                return Err(format!("a comma or {end} is expected"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expression(&mut self) -> Parsed<Expression> {
        self.chain(&PRECEDENCE)
    }

    fn chain(&mut self, rows: &[&[(&str, Operator)]]) -> Parsed<Expression> {
        let [operators, tighter @ ..] = rows else { return self.nested(Self::operand) };
        let (first, mut rest) = (self.chain(tighter)?, Vec::new());
        while let Some(&(_, operator)) = operators.iter().find(|(token, _)| self.skip_token(token)) {
            rest.push((operator, self.chain(tighter)?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Chain(first.into(), rest) })
    }

    fn operand(&mut self) -> Parsed<Expression> {
        Ok(if self.skip_token("!") || self.skip("not") {
            Expression::Not(self.nested(Self::operand)?.into())
        } else if self.skip("(") {
            let inner = self.expression()?;
            self.expect(")").map(|()| inner)?
        } else if self.skip("true") {
            Expression::Boolean(true)
        } else if self.skip("false") {
            Expression::Boolean(false)
        } else if self.skip("'") {
            Expression::Text(vec![Node::Text(self.quoted("'")?)])
        } else if self.skip("\"") {
            Expression::Text(Parser { rest: &self.quoted("\"")?, depth: self.depth }.whole()?)
        } else if self.skip("[") {
            self.list_or_range()?
        } else if self.skip("{") {
            let entry = |it: &mut Self| Ok((it.expression()?, it.expect(":").and_then(|()| it.expression())?));
            Expression::Map(self.listed("}", entry)?)
        } else if let Some(number) = self.number() {
            Expression::Number(number)
        } else {
            Expression::Reference(self.variable()?)
        })
    }

    /// A doubled quote stands for one. A backslash is text like any other.
    fn quoted(&mut self, quote: &str) -> Parsed<String> {
        let mut text = String::from(self.take_until(quote)?);
        while self.skip(quote) {
            text.extend([quote, self.take_until(quote)?]);
        }
        Ok(text)
    }

    fn number(&mut self) -> Option<String> {
        let starts_with_digit =
            |text: Option<&str>| text.is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()));
        let before = self.rest;
        starts_with_digit(before.strip_prefix('-').or(Some(before))).then(|| {
            self.skip("-");
            self.take_while(|it| it.is_ascii_digit());
            if starts_with_digit(self.rest.strip_prefix('.')) && self.skip(".") {
                self.take_while(|it| it.is_ascii_digit());
            }
            before[..before.len() - self.rest.len()].into()
        })
    }

    fn list_or_range(&mut self) -> Parsed<Expression> {
        if self.skip_token("]") {
            return Ok(Expression::List(Vec::new()));
        }
        let first = self.expression()?;
        if self.skip_token("..") {
            let last = self.expression()?;
            return self.expect("]").map(|()| Expression::Range([first, last].into()));
        }
        let rest =
            if self.skip(",") { self.listed("]", Self::expression)? } else { self.expect("]").map(|()| Vec::new())? };
        Ok(Expression::List([first].into_iter().chain(rest).collect()))
    }
}
