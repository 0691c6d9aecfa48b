"""Uploads, as users make them."""

import io
import zipfile

from pydicom import uid
from pydicom.fileset import FileSet

from tests.radiographs import chest, dicom_bytes, dicom_dataset, png_bytes

ROUTE = "/api/v1/batches"


def small(seed):
    return chest(seed, 64, 64)


def radiographs(count):
    return {f"{seed}.dcm": dicom_bytes(small(seed)) for seed in range(count)}


def zip_bytes(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def read_folder(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_cd(folder):
    """Two radiographs, a CT slice and their DICOMDIR, with a viewer's five files."""
    files = FileSet()
    files.add(dicom_dataset(small(1)))
    files.add(dicom_dataset(small(2)))
    files.add(dicom_dataset(small(3), SOPClassUID=uid.CTImageStorage, Modality="CT"))
    files.write(folder)
    viewer = {
        "AUTORUN.INF": b"[autorun]",
        "IHE_PDI/PREVIEW.PNG": png_bytes(small(1)),
        "viewer/LICENSE": b"Free to use.",
        "viewer/viewer.exe": b"MZ" + bytes(500),
        "viewer/viewer.jar": zip_bytes({"logo.png": png_bytes(small(9))}),
    }
    return write_folder(folder, viewer)


def post(client, files, **options):
    return client.post(ROUTE, files=[("files", item) for item in files.items()], **options)


def accepted(client, files, **options):
    response = post(client, files, **options)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def outcomes(batch):
    """By name: the code of an error or a skip, or else the status."""
    return {
        file["source"]: (file["error"] or file["skipped"] or {"code": file["status"]})["code"]
        for file in batch["files"]
    }
