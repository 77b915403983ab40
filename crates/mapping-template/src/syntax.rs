//! The tree of a template.

pub enum Node {
    Text(String),
    Reference(Reference),
    Set(Reference, Expression),
    /// The first branch whose condition holds is run. That of `#else` always holds.
    If(Vec<(Expression, Vec<Node>)>),
    Foreach {
        name: String,
        items: Expression,
        body: Vec<Node>,
    },
    /// The body is run at each reference to the name.
    Define(String, Vec<Node>),
    Break,
    Stop,
}

pub struct Reference {
    pub name: String,
    pub steps: Vec<Step>,
}

pub enum Step {
    Property(String),
    Call(String, Vec<Expression>),
    Index(Expression),
}

pub enum Expression {
    Boolean(bool),
    Number(String),
    /// A text in double quotes is a template itself.
    Text(Vec<Node>),
    Reference(Reference),
    List(Vec<Expression>),
    Map(Vec<(Expression, Expression)>),
    Range(Box<[Expression; 2]>),
    Not(Box<Expression>),
    /// The operators have one precedence, and apply from left to right.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}
