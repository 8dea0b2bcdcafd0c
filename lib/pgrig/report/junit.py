"""Results as JUnit XML, a test case for each."""

import re
from pathlib import Path
from xml.etree import ElementTree

from pgrig.files import write_report
from pgrig.redact import redact, redacted
from pgrig.results import Result, Status

_FORBIDDEN = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(path: Path, results: list[Result], suite_name: str) -> None:
    failures = sum(result.failed for result in results)
    passes = sum(result.status is Status.PASS for result in results)
    totals = {
        "tests": str(len(results)),
        "failures": str(failures),
        "errors": "0",
        "skipped": str(len(results) - failures - passes),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=suite_name)
    for result in results:
        case = ElementTree.SubElement(suite, "testcase", name=result.name, classname=suite_name)
        case.attrib.update(time=f"{result.seconds:.3f}", assertions=str(result.assertions))
        if result.path:
            case.set("file", result.path)
        if result.failed:
            lines = [
                line for it in result.failures for line in (f"{it.place}  {it.description}", *it.details)
            ]
            message = result.failures[0].description if result.failures else result.reason or "failed"
            ElementTree.SubElement(case, "failure", message=message).text = "\n".join(lines)
        elif result.status is not Status.PASS:
            ElementTree.SubElement(case, "skipped", type=result.status.value, message=result.reason or "")
        if result.notices or result.log:
            ElementTree.SubElement(case, "system-err").text = "\n".join([*result.notices, *result.log])
    for element in root.iter():
        element.text = redacted(element.text)
        for name in element.attrib.keys() & {"name", "classname", "file", "message"}:
            element.set(name, redact(element.attrib[name]))
    ElementTree.indent(root)
    text = _FORBIDDEN.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    write_report(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode())
