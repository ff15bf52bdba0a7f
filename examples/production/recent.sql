SELECT * FROM loans WHERE decided_on >= '2026-03-01' AND defaulted IS NOT NULL ORDER BY loan_id;
