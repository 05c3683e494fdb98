//! How the examples read a user's table.

#[path = "../../examples/support/mod.rs"]
mod examples;

use examples::{Result, Table};
use ndarray::{Array2, array};

fn numbers(text: &str) -> Result<Array2<f64>> {
    Table::parse(text)?.numbers(&[0, 1])
}

#[test]
fn every_form_of_a_table_gives_the_same_numbers() {
    for text in [
        "x,y\n1.5,-20\n3,4.25\n",
        "1.5,-20\r3,4.25",
        "Survey 7;;\r\n;;\r\nX;Y;\r\n1,5;-20;\r\n;;\r\n3;4,25;\r\n",
        "# x y\n  1.5   -2e1\n  3.0   4.25\n",
        "x\ty\tnote\n1,5\t-20\twet, cold\n7\tNA\t\n3\t4,25\t\n",
        "\"x\",\"y\"\n\"1,5\",-20\n\n3,\"4,25\"\n",
    ] {
        assert_eq!(numbers(text).unwrap(), array![[1.5, -20.0], [3.0, 4.25]], "{text:?}");
    }
    let table = Table::parse("Title\nEast,North\n1,2").unwrap();
    assert_eq!([table.find("north").unwrap(), table.find("1").unwrap()], [1, 0]);
}

#[test]
fn a_doubtful_table_is_refused_with_the_cause() {
    for (text, cause) in [
        ("x,y\n\n1,2\n\n3,four\n", "line 5: y is \"four\""),
        ("x,y\n1 m,2 m\n3,4\n", "line 2: x is \"1 m\""),
        ("x;y\n1,234;5\n", "line 2: \"1,234\" may have a thousands separator"),
        ("x;y\n1.234;5,5\n6,5;7\n", "line 2: \"1.234\" may have a thousands separator"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells"),
        ("x,y\n", "no rows of numbers"),
    ] {
        let message = numbers(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn columns_are_recognised_in_any_order_beside_units_titles_and_text() {
    for (text, axes, value) in [
        ("east,north,depth\nm,m,cm\n1,2,3", [0, 1], 2),
        ("Survey,by,Ann\nDepth,Northing (m),Easting (m)\n3,2,1", [2, 1], 0),
        ("site,yeast,y,x,note\nA,3,2,1,wet", [3, 2], 1),
    ] {
        let mut table = Table::parse(text).unwrap();
        assert_eq!(table.recognise([&["east", "x"], &["north", "y"]]), (axes.map(Some), vec![value]), "{text:?}");
        assert_eq!(table.numbers(&[axes[0], axes[1], value]).unwrap(), array![[1.0, 2.0, 3.0]]);
    }
    let recognised = Table::parse("t,error,note,y\n1,,,2").unwrap().recognise([&["error"]]);
    assert_eq!(recognised, ([Some(1)], vec![0, 3]));
    assert_eq!(Table::parse("a,b\nm,kg\n1,2").unwrap().names, ["a", "b"]);
}
