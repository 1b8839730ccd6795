"""The words that tell of personal data. Each is in lower case, with no accents and no separators."""

from reconciler.model.tags import RESTRICTED


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _terms(**by_type: str) -> dict[str, str]:
    return {term: pii_type for pii_type, text in by_type.items() for term in text.split()}


# Only people have these.
PERSONAL = _terms(
    name="""firstname lastname fname lname firstnm lastnm middlename middleinitial givenname givennames familyname
    surname forename forenames maidenname birthname preferredname namefirst namelast vorname nachname geburtsname
    familienname prenom nomdefamille apellido apellidos apellidopaterno apellidomaterno primernombre nombrecompleto
    sobrenome nomecompleto cognome voornaam achternaam nazwisko imie fornamn efternamn familiya realname""",
    birth_date="""dob birthdate birthday birthdt bday dateofbirth datebirth birthyear birthmonth yearofbirth yob
    bornon bornat geburtsdatum geburtstag datenaissance datedenaissance fechanacimiento fechadenacimiento nacimiento
    nascimento datanascita datadinascita geboortedatum""",
    ssn="ssn socialsecurity socialsecuritynumber ssnlast",
    national_id="""nationalid nationalidnumber nationalidentity nationalinsurance socialinsurance nino cpf dni curp bsn
    pesel aadhaar aadhar nric personnummer codicefiscale cedula sozialversicherungsnummer numerosecu citizenid""",
    document="""passport passportid driverlicense driverslicense drivinglicense driverlicence driverslicence
    drivinglicence idcard identitycard reisepass passeport pasaporte passaporte personalausweis ausweisnummer cnh""",
    credit_card="""creditcard debitcard cardnumber cardnum cardno ccnumber ccnum ccn cvv cvc kreditkarte
    kreditkartennummer numerotarjeta numerocartao""",
    health="diagnosis bloodtype bloodgroup allergies medicalhistory medicalrecord mrn nhsnumber disability",
    financial="salary annualincome creditscore gehalt salaire salario stipendio",
    device_id="imei imsi idfa idfv gaid advertisingid",
    other="""gender sex ethnicity religion nationality citizenship maritalstatus sexualorientation birthplace
    placeofbirth pronouns geschlecht sexe sexo geslacht geburtsort nacionalidad nationalite estadocivil""",
)
# A person's, unless the column or its table is about a company, a place or a machine.
USUALLY = _terms(
    email="""email emailaddress emailaddr emailid mailaddress emailadresse emailadres courriel correo
    correoelectronico adressemail bcc""",
    phone="""phone telephone tel mobile cellphone mobilephone fax msisdn whatsapp telefon telefonnummer rufnummer
    handynummer telefono telefone celular cellulare telefoon telefoonnummer movil contactnumber contactno cellnumber""",
    address="""address addr addressline addrline street streetaddress streetname housenumber houseno zip zipcode
    postcode postalcode strasse hausnummer plz postleitzahl anschrift adresse codepostal rue direccion domicilio calle
    codigopostal endereco logradouro cep indirizzo adres straat huisnummer""",
    ip_address="ip ipaddress ipaddr remoteaddr remoteaddress ipv",
    tax_id="taxid taxnumber taxpayerid tin itin tfn nif steuerid steuernummer",
    bank_account="iban bankaccount bankaccountnumber bankacct sortcode routingnumber kontonummer clabe",
    device_id="macaddress macaddr",
    other="username licenseplate licenceplate",
)
# Personal only where the column, its table or its neighbours are about people.
OF_PEOPLE = _terms(
    name="name nm fullname displayname legalname nickname nom nombre nombres nome naam",
    email="mail",
    phone="cell handy portable",
    financial="income wage",
    bank_account="accountnumber accountno",
    document="licensenumber licencenumber",
    device_id="deviceid",
    other="age race login edad idade facebook linkedin twitter instagram skype",
)
# Personal beside an address, or about people.
ADDRESS_PARTS = _set(
    """city town suburb apartment latitude longitude lat lon lng stadt ort wohnort ville ciudad cidade bairro citta
    woonplaats"""
)
ADDRESS_LINE = "line"  # only in a table or a struct of addresses
PEOPLE = _set(
    """person people user customer cust client employee emp staff member patient student teacher contact guest passenger
    driver applicant candidate subscriber recipient sender buyer payer payee holder cardholder author owner manager
    spouse mother father guardian beneficiary donor volunteer attendee participant visitor resident doctor physician
    lead borrower traveler traveller player worker profile individual kin reviewer assignee signer insured kunde kunden
    youth judge responsible submitter requester approver speaker instructor admin administrator respondent
    mitarbeiter benutzer personne utilisateur salarie cliente usuario empleado persona paciente alumno pessoa
    funcionario aluno utente dipendente klant medewerker gebruiker"""
)
# They say whose it is, and that is a person: `billing_name`, `home_city`.
OF_A_PERSON = _set("billing shipping bill ship delivery home mailing residential emergency personal birth")
ADDRESSES = _set("address addr adresse direccion endereco indirizzo adres")
THINGS = _set(
    """company organization organisation org business vendor supplier manufacturer store shop warehouse office branch
    facility plant site venue hotel restaurant school hospital airport station department brand product item server host
    node cluster gateway proxy network subnet router smtp service contract token memory file archive web url pod vm
    instance listen bind dns support noreply firma empresa entreprise societe azienda tienda loja filiale city country
    region employer group team api institution agency clinic"""
)
# A name that starts with or holds one of these is a fact about the value: `has_email`, `days_to_birthday`.
NOT_THE_VALUE = _set(
    """is has can should allow allows use uses show hide send notify enable enabled disable require requires required
    receive accept accepts include count total avg min max pct percent verify same per days opt optin"""
)
COUNTING = _set("n num no numof noof numberof")
# These say nothing when they come last: `phone_number`, `email_raw`.
FILLERS = _set(
    """number num no nr nbr numero text txt str value val raw clean norm normalized lower hash hashed sha md encrypted
    enc ciphertext c primary secondary alt home work old new one two kana from to cc bcc"""
)
# Around a term in a name with no separators, as a struct's fields are read: `homephone`.
JOINED = PEOPLE | OF_A_PERSON | THINGS | FILLERS | _set("is has last current")
LINKS = _set("of de del do da di du van")
# At the end of a table's name, they do not say what its rows are.
TABLE_FILLERS = _set(
    """dim tbl table raw stg staging bronze silver gold clean history hist snapshot archive backup copy tmp v data info
    detail master current latest scd"""
)

# Databricks' `class.*` tags, by their name without any country.
DETECTED = _terms(
    email="email_address",
    phone="phone_number",
    name="name",
    address="location",
    birth_date="date_of_birth",
    credit_card="credit_card",
    bank_account="iban_code bank_number",
    ssn="ssn",
    tax_id="itin tax_id",
    document="passport driver_license",
    ip_address="ip_address",
)
TYPES = frozenset({*PERSONAL.values(), *USUALLY.values()})  # those that a rule can give, but for `unknown`
_SENSITIVITIES = _terms(
    confidential="ssn national_id tax_id document credit_card bank_account health",
    internal="ip_address device_id other",
)


def sensitivity_of(pii_type: str) -> str:
    return _SENSITIVITIES.get(pii_type, RESTRICTED)
