from pathlib import Path


def list_listening_addresses(pid):
    """As the kernel writes them: the address and the port in hexadecimal."""
    held = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    tables = (table.read_text() for table in Path(f"/proc/{pid}/net").glob("tcp*"))
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held}


def test_the_tests_archive_listens_on_loopback_alone(orthanc):
    ports = orthanc.dicom_port, orthanc.api.base_url.port
    assert list_listening_addresses(orthanc.pid) == {f"0100007F:{port:04X}" for port in ports}
