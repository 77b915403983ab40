use serde_json::{Value, json};
use yukue_mapping_template::{Error, Input, Rendered, Template};

const ORDER: &str = r#"{ "id": 12345678901234567890123, "price": 1.10, "note": "a \"b\" & 'c' é",
    "items": [{ "sku": "x", "n": 1 }, { "sku": "y", "n": 2 }], "a-b": { "ok": true } }"#;

struct Request<'a>(&'a str);

impl Input for Request<'_> {
    fn body(&self) -> &str {
        self.0
    }

    fn parameters(&self) -> Value {
        json!({ "path": { "id": "7" }, "querystring": { "id": "8", "q": "a b" }, "header": { "X-Tenant": "acme" } })
    }

    fn context(&self) -> Value {
        json!({ "requestId": "r-1", "identity": { "sourceIp": "127.0.0.1" } })
    }

    fn stage_variables(&self) -> Value {
        json!({ "env": "test" })
    }
}

fn render(template: &str, body: &str) -> Result<Rendered, Error> {
    Template::parse(template).unwrap_or_else(|why| panic!("{template}: {why}")).render(&Request(body))
}

fn assert_renders(cases: &[(&str, &str)]) {
    for (template, expected) in cases {
        assert_eq!(render(template, ORDER).map(|it| it.text).as_deref(), Ok(*expected), "{template}");
    }
}

fn failure(template: &str) -> String {
    match render(template, ORDER) {
        Err(Error::Failed(why)) => why,
        _ => panic!("{template} must fail"),
    }
}

#[test]
fn the_body_is_read_with_every_digit_and_character() {
    assert_renders(&[
        ("$input.json('$.id') $input.path('$.price')", "12345678901234567890123 1.10"),
        ("$input.json('$.note') $input.path('$.note')", r#""a \"b\" & 'c' é" a "b" & 'c' é"#),
        ("$input.json('$.items')", r#"[{"sku":"x","n":1},{"sku":"y","n":2}]"#),
        ("$input.json('$.items[*].sku') $input.path('$.items').size()", r#"["x","y"] 2"#),
        (r#"$input.path("$['a-b']") $input.path('items[1].sku')"#, "{ok=true} y"),
        ("[$input.path('$.none')] $input.json('$.none')", r#"[] """#),
        ("#set($all = $input.path('$'))$all.a-b.ok $all.items[0].sku $all.items.get(1).n", "true x 2"),
    ]);
}

#[test]
fn a_body_that_is_not_json_is_a_string_unless_it_starts_like_json() {
    assert_eq!(render("$input.json('$') $input.path('$')", "a=1").unwrap().text, r#""a=1" a=1"#);
    assert_eq!(render("$input.json('$')", "").unwrap().text, "{}");
    assert!(matches!(render("$input.json('$')", r#"{"a":"#), Err(Error::BadBody(_))));
    assert_eq!(render("$input.body", r#"{"a":"#).unwrap().text, r#"{"a":"#);
}

#[test]
fn the_utilities_encode_as_java_does() {
    assert_renders(&[
        ("$util.urlEncode($input.path('$.note'))", "a+%22b%22+%26+%27c%27+%C3%A9"),
        ("$util.urlDecode('a+%C3%A9')", "a é"),
        ("$util.escapeJavaScript($input.path('$.note'))", r#"a \"b\" & \'c\' \u00E9"#),
        (r#"$util.escapeJavaScript("it's /").replaceAll("\\'","'")"#, r"it's \/"),
        ("$util.base64Encode('é') $util.base64Decode('w6k=')", "w6k= é"),
        (r#"$util.parseJson('{"a":[1,2]}').a[1]"#, "2"),
    ]);
}

#[test]
fn parameters_are_found_in_the_path_then_the_query_then_the_headers() {
    assert_renders(&[
        ("$input.params('id') $input.params('q') $input.params('x-tenant') [$input.params('none')]", "7 a b acme []"),
        ("#foreach($name in $input.params().header.keySet())$name#end", "X-Tenant"),
        ("$context.identity.sourceIp $stageVariables.env ${stageVariables['env']}s", "127.0.0.1 test tests"),
    ]);
}

#[test]
fn directives_choose_repeat_and_take_their_line_breaks_along() {
    assert_renders(&[
        ("#foreach($it in $input.path('$.items'))$it.sku#if($foreach.hasNext),#end#end", "x,y"),
        (
            "#set($a = 1)\n  #set($b = $a + 2 * 3)\n#if($b > 7)\nbig\n#elseif($b == 7)\nseven\n#else\nsmall\n#end\n",
            "seven\n",
        ),
        ("#foreach($n in [3..1])$n$foreach.index#if($n == 2)#break#end#end.", "3021."),
        ("a## comment\nb#* more *#c#[[$d]]##stop e", "abc$d"),
        ("#if(!$none && $none == '' or $x.y())yes#{else}no#end", "yes"),
        (r##"#set($m = {"k": [1, "$stageVariables.env"]})$m.put("j", 7 / 2)$m"##, r#"{k=[1,"test"], j=3}"#),
        (r#"#set($s = "a,b,,")$s.split(",") $s.replaceAll("(\w),", "$1;").substring(1, 4)"#, r#"["a","b"] ;b;"#),
    ]);
}

#[test]
fn what_starts_no_reference_and_no_directive_is_text() {
    assert_renders(&[(
        r"$ $5 #1 #fff #if ${ \n \$input \\$none $none. a$!none",
        r"$ $5 #1 #fff #if ${ \n $input \ . a",
    )]);
}

#[test]
fn overrides_are_returned() {
    let template =
        "#set($context.requestOverride.header.X-Amz-Target = 'a.b')#set($context.responseOverride.status = 201)";
    let overrides = render(template, "").unwrap().overrides;
    assert_eq!(overrides["requestOverride"]["header"], json!({ "X-Amz-Target": "a.b" }));
    assert_eq!(overrides["responseOverride"]["status"], 201);
}

#[test]
fn a_wrong_template_is_refused_with_its_line() {
    let deep = format!("#set($a = {}1)", "(".repeat(100_000));
    for (template, why) in [
        ("a\n#if(true)\nb", "an #if has no #end, in line 3"),
        ("#end", "has no #if"),
        ("$input.json('$'", "a comma or ) is expected, in line 1"),
        ("#macro(x)#end", "no directive #macro"),
        (&deep, "nested over 50 deep"),
    ] {
        assert!(Template::parse(template).err().unwrap().contains(why), "{why}");
    }
}

#[test]
fn a_template_that_would_lose_values_or_never_end_fails() {
    assert!(failure("#foreach($n in [0..1000])#end").contains("over 1000 items"));
    assert!(failure("$util.toJson($input.body)").contains("toJson()"));
    assert!(failure("#set($s = 'ab')#foreach($n in [1..100])#set($s = $s + $s)#end").contains("128 MiB"));
    assert!(failure("#set($r = [0..2000000000])").contains("128 MiB"));
    assert!(failure("#set($l = [])$l.add($l)$l").contains("nested over 100 deep"));
}

#[test]
fn fuzz_templates() {
    let seeds = [
        r##"#set($a = {"k": [1..3]})#foreach($i in $a.k)#if($i % 2 == 1 && !$b)"$i.toString()"#else\$i#end#end"##,
        r#"A=$util.urlEncode($input.json('$.items[0]'))${input.body.substring(1, 5).replaceAll("é|a", "$0")}## c"#,
    ];
    fuzz::text(&seeds, |text| Template::parse(text).is_ok_and(|template| template.render(&Request(ORDER)).is_ok()));
}

#[test]
fn a_defined_block_runs_anew_at_each_reference() {
    assert_renders(&[("#define($both)<$a>#end#set($a = 1)$both#set($a = 2)$both.length()$both", "<1>3<2>")]);
    assert!(failure("#define($again)$again#end$again").contains("over 4 deep"));
}

#[test]
fn parameters_can_be_read_as_mappings_name_them() {
    assert_renders(&[(
        "$method.request.path.id $method.request.querystring.q $method.request.header.X-Tenant",
        "7 a b acme",
    )]);
}

#[test]
fn a_byte_order_mark_is_no_part_of_the_json_and_a_function_in_a_path_is_an_error() {
    assert_eq!(render("$input.json('$')", "\u{feff}{\"a\": 1}").unwrap().text, r#"{"a":1}"#);
    assert!(failure("$input.path('$.items.length()')").contains("more than keys"));
}
