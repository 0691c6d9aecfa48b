"""How sites spell a manifest's headers and values. A spelling with two meanings is left out."""

import re
import unicodedata

CHEST_LABELS = ("normal", "pneumonia", "covid19", "other")
WRONG_PICTURE_LABELS = ("child", "lateral", "ct", "limb", "dental", "pelvis", "photograph")
SPLITS = ("train", "val", "calibration", "test", "external")


def fold(text: str) -> str:
    """Drop case, accents and what joins words, but no mark of doubt, as in "COVID?" or "COVID-"."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    plain = re.sub(r"[\s\u0300-\u036f\u200b-\u200f\ufeff]", "", letters).strip(".:")
    return re.sub(r"(?<=\w)[_.\-\u2010-\u2015]+(?=\w)", "", plain)


def _index(**spellings: str) -> dict[str, str]:
    return {word: name for name, words in spellings.items() for word in (name, *words.split())}


COLUMN_SPELLINGS = _index(
    path="file filename filepath image imagepath imagefile imagename imagefilename imageindex img "
    "imgpath dicom dicompath dicomfile radiograph",
    label="labels class classname classlabel category diagnosis finding findings findinglabels "
    "groundtruth truth target",
    split="set subset partition datasplit",
    source="site hospital institution centre center dataset datasource collection",
    patient="patientid patientnumber patientno patid pid mrn subject subjectid",
    view="viewposition projection",
    sex="gender patientsex patientgender",
    age="patientage ageyears ageinyears",
    lungs="lungmask lungsmask mask maskpath",
)
LABEL_SPELLINGS = _index(
    normal="normals nofinding nofindings healthy clear unremarkable nad",
    pneumonia="pna bacterialpneumonia viralpneumonia pneumoniabacterial pneumoniaviral "
    "noncovidpneumonia noncovid19pneumonia communityacquiredpneumonia",
    covid19="covid covid+ covid19+ covidpositive covid19positive covidpneumonia covid19pneumonia "
    "pneumonia/viral/covid19 sarscov2 2019ncov",
    other="others otherabnormality otherabnormal otherdisease nolungopacity/notnormal tuberculosis "
    "tb effusion pleuraleffusion pneumothorax cardiomegaly mass nodule atelectasis edema oedema "
    "emphysema fibrosis",
    child="children paediatric pediatric",
    lateral="lat lateralview",
    ct="ctscan",
    limb="limbs extremity",
    dental="teeth",
    pelvis="pelvic",
    photograph="photo photos photographs",
)
SPLIT_SPELLINGS = _index(
    train="training trainset trainingset",
    val="valid validate validation validationset dev",
    calibration="cal calib calibrate calibrationset",
    test="testing testset holdout heldout",
    external="ext externaltest externalvalidation",
)
SEX_SPELLINGS = _index(f="female woman w", m="male man", o="other diverse x")
VIEW_SPELLINGS = _index(
    ap="anteroposterior apsupine aperect apportable apsemierect",
    pa="posteroanterior paerect",
)
BLANKS = {
    "",
    "-",
    "--",
    "?",
    "na",
    "n/a",
    "#n/a",
    "#div/0!",
    "#name?",
    "#num!",
    "#ref!",
    "#value!",
    "nan",
    "none",
    "null",
    "u",
    "unknown",
    "\u2013",
    "\u2014",
}
