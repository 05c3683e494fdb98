//! How the examples read a user's table.

#[path = "../../examples/support/mod.rs"]
mod examples;

use examples::{Kind, Result, Table};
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

#[test]
fn dates_in_any_form_are_years_of_equal_days() {
    for dates in [
        ["1970-01-01", "1970-01-13"],
        ["01/01/1970", "01/13/1970"],
        ["1.1.1970 00:00", "13.1.1970 00:00"],
        ["1970-01-01T02:00:00+02:00", "1970-01-13T00:00:00Z"],
        ["1 Jan 1970", "13 Jan 1970"],
    ] {
        let mut table = Table::parse(&format!("day;y\n{};1,5\n{};−2\nTotal;-0,5", dates[0], dates[1])).unwrap();
        assert!(matches!(table.encode(0), Ok(Kind::Dates(_))), "{dates:?}");
        let expected = array![[1970.0, 1.5], [1970.0 + 12.0 / 365.2425, -2.0]];
        crate::support::assert_close(&table.numbers(&[0, 1]).unwrap(), &expected, 1e-12);
    }
    for (text, cause) in [
        ("day,y\n01/02/2024,1\n01/03/2024,2", "line 2: \"01/02/2024\" may have the day or the month first"),
        ("day,y\n2024-02-28,1\n2024-02-30,2", "line 3: \"2024-02-30\" is not a date"),
    ] {
        let message = Table::parse(text).unwrap().encode(0).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn text_that_repeats_makes_categories() {
    let mut table = Table::parse("soil,name,note,y\nSand,a,,1\nclay,b,wet,2 m\nsand,c,,3\nclay,d,,4").unwrap();
    let soils = Kind::Categories(vec![1.0, 0.0, 1.0, 0.0], vec!["clay".into(), "sand".into()]);
    assert_eq!(
        [0, 1, 2, 3].map(|column| table.encode(column).unwrap()),
        [soils, Kind::Text, Kind::Text, Kind::Numbers]
    );
}
