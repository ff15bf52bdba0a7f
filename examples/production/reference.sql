SELECT * FROM loans WHERE decided_on < '2026-01-01' ORDER BY loan_id;
