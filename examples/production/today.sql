SELECT * FROM loans WHERE decided_on = (SELECT max(decided_on) FROM loans) ORDER BY loan_id;
