//! Reads a template's text, references and directives. A `$` or a `#` that starts none of those is text.

use crate::syntax::{Expression, Node, Reference, Step};

const MAX_DEPTH: usize = 50;
const UNSUPPORTED: [&str; 4] = ["evaluate", "include", "macro", "parse"];

pub type Parsed<T> = Result<T, String>;

pub struct Parser<'a> {
    pub rest: &'a str,
    pub depth: usize,
}

/// This ends a list of nodes.
enum End {
    Text,
    Block,
    Else(Expression),
}

pub fn parse(text: &str) -> Parsed<Vec<Node>> {
    let mut parser = Parser { rest: text, depth: 0 };
    parser.whole().map_err(|why| {
        let line = 1 + text[..text.len() - parser.rest.len()].matches('\n').count();
        format!("{why}, in line {line}")
    })
}

impl<'a> Parser<'a> {
    pub fn whole(&mut self) -> Parsed<Vec<Node>> {
        match self.nodes()? {
            (nodes, End::Text) => Ok(nodes),
            _ => Err("an #else, #elseif or #end has no #if".into()),
        }
    }

    pub fn skip(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    pub fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|it| !is_wanted(it)).unwrap_or(self.rest.len()))
    }

    /// Returns the text before `end`, and skips that too.
    pub fn take_until(&mut self, end: &str) -> Parsed<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("a closing {end} is missing"))?;
        Ok(taken)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(format!("it is nested over {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn nodes(&mut self) -> Parsed<(Vec<Node>, End)> {
        let (mut nodes, mut text) = (Vec::new(), String::new());
        loop {
            let plain = self.take_while(|it| !matches!(it, '$' | '#' | '\\'));
            // The indentation of a `#set` is dropped with it.
            let is_indentation = self.rest.starts_with("#set") && plain.chars().all(|it| it == ' ' || it == '\t');
            text += if is_indentation { "" } else { plain };
            let next = if self.rest.is_empty() { Some(Err(End::Text)) } else { self.special(&mut text)? };
            let Some(next) = next else { continue };
            nodes.extend((!text.is_empty()).then(|| Node::Text(std::mem::take(&mut text))));
            match next {
                Ok(node) => nodes.push(node),
                Err(end) => return Ok((nodes, end)),
            }
        }
    }

    /// Reads what starts with a backslash, a `$` or a `#`. If that is only text, it is added to `text`.
    fn special(&mut self, text: &mut String) -> Parsed<Option<Result<Node, End>>> {
        let backslashes = self.take_while(|it| it == '\\');
        let before = self.rest;
        let name = self.directive_name();
        let reference = if name.is_none() { self.reference()? } else { None };
        if name.is_some() || reference.is_some() {
            *text += &backslashes[..backslashes.len() / 2];
            if backslashes.len() % 2 == 1 {
                *text += &before[..before.len() - self.rest.len()];
                return Ok(None);
            }
        }
        match (name, reference) {
            (Some(name), _) => return self.nested(|parser| parser.directive(name)).map(Some),
            (_, Some(reference)) => return Ok(Some(Ok(Node::Reference(reference)))),
            _ if !backslashes.is_empty() => *text += backslashes,
            _ if self.skip("##") => self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest),
            _ if self.skip("#*") => drop(self.take_until("*#")?),
            _ if self.skip("#[[") => *text += self.take_until("]]#")?,
            _ => *text += self.take(1),
        }
        Ok(None)
    }

    fn directive_name(&mut self) -> Option<&'a str> {
        let mut ahead = Parser { rest: self.rest.strip_prefix('#')?, depth: self.depth };
        let has_braces = ahead.skip("{");
        let name = ahead.take_while(|it| it.is_ascii_alphanumeric() || it == '_');
        let is_closed = !has_braces || ahead.skip("}");
        let is_known = ["break", "else", "end", "stop"].contains(&name)
            || ["define", "elseif", "foreach", "if", "set"].iter().chain(&UNSUPPORTED).any(|it| *it == name)
                && ahead.rest.trim_start().starts_with('(');
        (is_closed && is_known).then(|| self.rest = ahead.rest).map(|()| name)
    }

    fn directive(&mut self, name: &str) -> Parsed<Result<Node, End>> {
        Ok(match name {
            "set" => {
                Ok(self.arguments(|it| Ok(Node::Set(it.variable()?, it.expect("=").and_then(|()| it.expression())?)))?)
            }
            "if" => Ok(self.branches()?),
            "elseif" => Err(End::Else(self.arguments(Self::expression)?)),
            "foreach" => {
                let (variable, items) =
                    self.arguments(|it| Ok((it.variable()?, it.expect("in").and_then(|()| it.expression())?)))?;
                let (body, End::Block) = self.nodes()? else { return Err("a #foreach has no #end".into()) };
                Ok(Node::Foreach { name: variable.name, items, body })
            }
            "define" => {
                let variable = self.arguments(Self::variable)?;
                let (body, End::Block) = self.nodes()? else { return Err("a #define has no #end".into()) };
                Ok(Node::Define(variable.name, body))
            }
            "else" | "end" | "break" | "stop" => {
                self.skip_end_of_line();
                match name {
                    "else" => Err(End::Else(Expression::Boolean(true))),
                    "end" => Err(End::Block),
                    "break" => Ok(Node::Break),
                    _ => Ok(Node::Stop),
                }
            }
            _ => return Err(format!("there is no directive #{name} here")),
        })
    }

    fn branches(&mut self) -> Parsed<Node> {
        let (mut condition, mut branches) = (self.arguments(Self::expression)?, Vec::new());
        loop {
            let (body, end) = self.nodes()?;
            branches.push((condition, body));
            condition = match end {
                End::Else(next) => next,
                End::Block => return Ok(Node::If(branches)),
                End::Text => return Err("an #if has no #end".into()),
            };
        }
    }

    fn arguments<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect("(")?;
        let parsed = parse(self)?;
        self.expect(")")?;
        self.skip_end_of_line();
        Ok(parsed)
    }

    /// A directive that ends its line takes the line break along.
    fn skip_end_of_line(&mut self) {
        let rest = self.rest.trim_start_matches([' ', '\t']);
        self.rest = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(self.rest);
    }

    pub fn variable(&mut self) -> Parsed<Reference> {
        self.rest = self.rest.trim_start();
        self.reference()?
            .ok_or_else(|| format!("a value is expected before {:.12}", self.rest.lines().next().unwrap_or("")))
    }

    fn identifier(&mut self) -> Option<String> {
        let starts = self.rest.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_');
        starts.then(|| self.take_while(|it| it.is_ascii_alphanumeric() || it == '_' || it == '-').into())
    }

    /// Reads nothing unless a whole reference comes next.
    fn reference(&mut self) -> Parsed<Option<Reference>> {
        let before = self.rest;
        let has_braces = ["$!{", "${"].into_iter().any(|start| self.skip(start));
        let name = (has_braces || self.skip("$!") || self.skip("$")).then(|| self.identifier()).flatten();
        let steps = if name.is_some() { self.nested(Self::steps)? } else { Vec::new() };
        match name {
            Some(name) if !has_braces || self.skip("}") => return Ok(Some(Reference { name, steps })),
            Some(name) => return Err(format!("${{{name:.30} has no closing brace")),
            None => self.rest = before,
        }
        Ok(None)
    }

    fn steps(&mut self) -> Parsed<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            let before = self.rest;
            steps.push(if self.skip("[") {
                let index = self.expression()?;
                self.expect("]").map(|()| Step::Index(index))?
            } else if let Some(name) = self.skip(".").then(|| self.identifier()).flatten() {
                if self.skip("(") {
                    Step::Call(name, self.listed(")", Self::expression)?)
                } else {
                    Step::Property(name)
                }
            } else {
                self.rest = before;
                return Ok(steps);
            });
        }
    }
}
